"""An arm is one method with one set of options: a line of the report."""

import itertools
import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from thinktree.config import arguments, registry
from thinktree.config.settings import ModelOptions, TaskOptions
from thinktree.core.abilities import KnowsValues, ListsMoves
from thinktree.core.errors import InputError
from thinktree.core.options import options_of
from thinktree.core.task import Task
from thinktree.core.tree import Node, Score
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Judge

AXES = ("judge", "width", "samples", "budget_tokens", "budget_usd")  # and any number of a part's, if given several
MOST_ARMS = 200

_OF_THE_JUDGE = ("judge_base_url", "judge_price", "judge_reasoning_effort", "judge_extra_body")
_COMMON = {
    *options_of(ModelOptions),
    *options_of(TaskOptions),
    "seed",
    "escalate_to",
    "escalate_base_url",
    "escalate_price",
    *_OF_THE_JUDGE,
}


class Arm(NamedTuple):
    name: str
    options: dict[str, Any]  # on top of those that all arms share; None unsets one
    modelless: bool = False
    second: bool = False  # it runs on the model of --escalate-to


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple | range) else [value]


def grid(methods: Sequence[Any], axes: Mapping[str, Sequence[Any]]) -> list[Arm]:
    """Each method with each combination of the values that mean something to it."""
    arms: dict[str, Arm] = {}
    for own in map(_own_options, methods):
        used = {name: some for name, some in axes.items() if some and name not in own and _matters(name, own["method"])}
        for values in itertools.product(*used.values()):
            chosen = dict(zip(used, values, strict=True))
            told = own | {name: value for name, value in chosen.items() if len(used[name]) > 1}
            words = [label(told.pop("method")), *(f"{name}={label(value)}" for name, value in told.items())]
            arm = Arm(" ".join(words), own | chosen)
            while arms.setdefault(arm.name, arm) != arm:  # two objects of one class
                arm = arm._replace(name=arm.name + "'")
            if len(arms) > MOST_ARMS:
                raise InputError(f"These options make more than {MOST_ARMS} arms. Split the comparison.")
    return list(arms.values())


def _matters(option: str, method: Any) -> bool:
    """Whether an option can change what a method does. An object gets them all, as it may read the run's."""
    if (
        not isinstance(method, str)
        or option.startswith("budget_")
        or option in options_of(registry.factory("method", method))
    ):
        return True
    owners = registry.built_in_owners().get(option) or registry.owners(registry.parts(plug_ins=True)).get(option, [])
    return registry.traits(method).judged and (not owners or any(part.kind != "method" for part in owners))


def label(value: Any) -> str:
    return json.dumps(value) if isinstance(value, bool | int | float) else arguments.label(value)


def _own_options(method: Any) -> dict[str, Any]:
    """A method is a name, 'NAME option=value ...', a dictionary of options, or a Search."""
    own = (
        _parsed(method)
        if isinstance(method, str)
        else dict(method if isinstance(method, Mapping) else {"method": method})
    )
    if "method" not in own:
        raise InputError("A method given as a dictionary needs its name, as in {'method': 'beam', 'width': 5}.")
    of_tasks = {name for name, parts in registry.built_in_owners().items() if parts[-1].kind == "task"}
    if common := sorted(own.keys() & (_COMMON | of_tasks) - {"task"}):
        raise InputError(f"All methods share '{common[0]}'. Give it as --{common[0].replace('_', '-')}.")
    return own


def _parsed(text: str) -> dict[str, Any]:
    try:
        name, *words = shlex.split(text)
        pairs = [(key, value) for key, value in (word.split("=", 1) for word in words)]
    except ValueError:
        raise InputError(f"Cannot read the method {text!r:.80}. Write it as beam, or as 'beam width=5'.") from None
    if "," in name:
        raise InputError(f"{name!r:.80} names several methods. Give --method once for each.")
    return {"method": name.lower()} | {key.lstrip("-").replace("-", "_"): _value(value) for key, value in pairs}


def _value(text: str) -> Any:
    try:
        return json.loads(text.lower()) if text[:1] not in '[{"' else text
    except ValueError:
        return text


class ExactAfterFirst(Judge):
    """A control: it guesses at the first step, and knows every later state's exact value."""

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score]:
        assert isinstance(run.task, KnowsValues)
        return [Score(run.random.random() if node.depth == 1 else float(run.task.oracle(node.state))) for node in nodes]


def controls(task: Task, widths: Sequence[int]) -> list[Arm]:
    """What a beam over all legal moves reaches with no model at all."""
    judges: dict[str, Any] = {"random judge": "random"} if isinstance(task, ListsMoves) else {}
    if judges and isinstance(task, KnowsValues):
        judges["random, then exact"] = ExactAfterFirst()
    unset = ("preset", "judge_model", "min_confidence", "models", "proposers")
    common = {"method": "beam", "proposer": "legal", **dict.fromkeys(unset)}
    return [
        Arm(f"no model: {name}, width={width}", common | {"judge": judge, "width": width}, modelless=True)
        for name, judge in judges.items()
        for width in widths
    ]
