"""Notes on each candidate that passed, and is not the answer, why it is not."""

from thinktree.core.gist import pair_apart
from thinktree.core.tree import Node
from thinktree.improving import steering
from thinktree.improving.measure.commands import middle
from thinktree.improving.measure.finalists import FINALISTS, Finalist, Finalists
from thinktree.improving.review.reviewer import Reviewer
from thinktree.improving.source.files import growth, size
from thinktree.runtime.state import RunState


def explain(state: RunState, finalists: Finalists, reviewer: Reviewer | None) -> None:
    """One that its repeat runs or the holdout turned down is pruned."""
    for finalist in finalists.measured:
        if finalist.flaw and finalist.node.fate == "answer":
            finalist.node.fate, finalist.node.why = "pruned", f"it {finalist.flaw}"
            state.tree.log("prune", finalist.node)
    winner, latest = finalists.winner(), steering.under_latest_goal(state)
    contenders = set(finalists.contenders(state.builder.finished))
    for node in state.builder.finished:
        if node.fate != "answer" or (winner and node is winner.node):
            continue
        if node not in contenders:
            why = "it does not beat the start"
        elif not winner:
            why = _unconfirmed(finalists)
        else:
            why = _behind(node, winner, finalists)
            if not why and winner.node in latest and node not in latest:
                why = "it was written under an earlier goal"
            if not why and reviewer:
                why = reviewer.objection(node, winner.node)
            why = why or _tied(node, winner.node)
        node.why = f"it passes the check, but {why}" if node.solved else why


def _unconfirmed(finalists: Finalists) -> str:
    if len(finalists.measured) < FINALISTS:
        return "the run stopped before it was confirmed"
    return f"only the best {FINALISTS} are run again, and it is not among them"


def _behind(node: Node, winner: Finalist, finalists: Finalists) -> str:
    """By what was measured. Empty if that is the same for both."""
    rival = f"#{winner.node.id}"
    own = next((each for each in finalists.measured if each.node is node), None)
    if own and finalists.only_ties(own) and not finalists.only_ties(winner):
        return f"it gains nothing on the holdout, and {rival} does"
    if own and (ancestor := finalists.level_ancestor(own)):
        return f"it builds on #{ancestor.node.id}, and is not better than that beyond the noise"
    if own and middle(own.own) != middle(winner.own):
        score, best = pair_apart(middle(own.own), middle(winner.own))
        return f"when both were run again it scored {score}, and {rival} scored {best}"
    return f"{rival} scores better" if not own and node.metric != winner.node.metric else ""


def _tied(node: Node, winner: Node) -> str:
    own, theirs = node.answer or "", winner.answer or ""
    if node.metric is not None and growth(theirs) < growth(own):
        return f"#{winner.id} does as well, and is shorter"
    if size(theirs) < size(own):
        return f"#{winner.id} does as well, with a smaller change"
    return f"#{winner.id} does as well, and was confirmed first"
