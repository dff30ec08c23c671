"""What becomes of an answer in doubt: a second model is asked, or the answer is withheld."""

from collections.abc import Sequence

from thinktree.core.ending import Ending
from thinktree.core.records import Record
from thinktree.core.tree import Node

ESCALATE_BELOW = 0.75  # of agreement
ESCALATED = "escalated to"  # how the author of a second model's node begins


def doubt(ending: Ending, below: float | None) -> str:
    """Why a second model should be asked. Empty if it need not be."""
    if ending.status == "no_answer":
        return "the first model found no answer"
    agreement = ending.figures.get("agreement")
    least = ESCALATE_BELOW if below is None else below
    if ending.status == "answered" and agreement is not None and agreement < least:
        return f"only {agreement:.0%} of the first model's paths agreed"
    return ""


def credit(nodes: Sequence[Node], model: str) -> None:
    """Mark nodes as the second model's."""
    for node in nodes:
        node.author = ", ".join(filter(None, [f"{ESCALATED} {model}", node.author]))


def was_escalated(record: Record) -> bool:
    return any(node.get("author", "").startswith(ESCALATED) for node in record["tree"]["nodes"])


def combined(first: Ending, second: Ending, model: str, why: str) -> Ending:
    """The second model's answer, if it has one."""
    if second.answer is None:
        return first._replace(reason=f"{first.reason} Then {model} was asked. {second.reason}")
    reason = f"{model} was asked, since {why}. {second.reason}"
    return second._replace(reason=reason, figures={**second.figures, "escalated": True})


def withheld(ending: Ending, confidence: float, least: float) -> Ending:
    reason = f"The best answer has a confidence of {confidence:g}, below the {least} asked for."
    return Ending("no_answer", reason, ending.best)
