"""Brings what an earlier version stored of a run's options up to date, so that the resolution need not know."""

from typing import Any

from thinktree.config import effects, registry
from thinktree.config.arguments import JUDGES_SAMPLES
from thinktree.config.models import former_sizes
from thinktree.config.plan import Plan
from thinktree.config.registry import Part
from thinktree.core.errors import InputError
from thinktree.core.records import Record

FORMAT = 2  # of a run's setup

# Options that version 0.1.0 lacked, at the values that say what it did.
FORMER_DEFAULTS: dict[str, dict[str, Any]] = {
    "the task 'reason'": {"examples": True},
    "the task 'writing'": {"own_words": 0},
    "the method 'particles'": {"trust": 1.0},
    "the method 'mcts'": {"backup": "mean"},
}
_ASKED_FOR_A_TREE = {"depth", "steps", "lists"}  # each, with no --method, used to choose the task's tree search


def current_setup(setup: Record, began: Record) -> Record:
    """`began` holds the settings that were in force."""
    if setup.get("format", 1) > FORMAT:
        raise InputError("This run was stored by a later version of thinktree. Upgrade thinktree to resume it.")
    if setup.get("format") == FORMAT:
        return setup
    given, defaults = dict(setup["settings"]), dict(setup.get("defaults", {}))
    for part, former in FORMER_DEFAULTS.items():
        defaults[part] = former | defaults.get(part, {})
    if given.get("judge") in registry.BUILT_IN["judge"]:
        given["judge"] = began["judge"]  # a vote overruled the judge that was named
    if given.keys() & _ASKED_FOR_A_TREE and "method" not in setup["objects"]:
        given.setdefault("method", began["method"])
    if "samples" in given and _samples_are_answers(began["method"]):
        _give_samples_to_judge(given, defaults, began)
    sizes = setup.get("sizes") or former_sizes(setup["identities"])
    return setup | {"format": FORMAT, "sizes": sizes, "settings": given, "defaults": defaults}


def as_they_were_meant(options: Record, plan: Plan) -> Record:
    """The options of a bench or a batch, put so that they do what they did when it began. None unsets one."""
    if asked_for_a_tree(plan):
        return options | {"method": registry.TREE}
    traits = registry.traits(plan.search)
    has_both = {"branch", "samples"} <= plan.given.keys()
    if has_both and traits.independent and traits.judged and "branch" in effects.unused(plan):
        return options | {"samples": None, JUDGES_SAMPLES: plan.given["samples"]}  # --branch counted the answers
    return options


def asked_for_a_tree(plan: Plan) -> bool:
    """Whether these options used to choose the task's tree search."""
    has_two_methods = "baseline" in plan.task.defaults(plan.sampler.small)
    named = plan.arguments.part("method") is not None
    return has_two_methods and not named and bool(plan.given.keys() & _ASKED_FOR_A_TREE)


def _samples_are_answers(method: str) -> bool:
    if method.lower() not in registry.BUILT_IN["method"]:
        return False
    option = Part("method", method, registry.factory("method", method)).options.get("samples")
    return option is not None and option.field != "samples"


def _give_samples_to_judge(given: Record, defaults: Record, began: Record) -> None:
    """--samples used to set the judge's number too, or else only that."""
    if began.get("samples") is None:
        return
    for judge in (began["judge"], "FunctionJudge", "Trained"):
        part = f"the judge '{judge}'"
        defaults[part] = defaults.get(part, {}) | {"samples": given["samples"]}
    if began.get("chains", given["samples"]) != given["samples"]:  # --branch set the number of answers
        del given["samples"]
