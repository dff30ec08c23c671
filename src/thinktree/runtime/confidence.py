"""The chance that a run's answer is right. It is worked out from the tree alone, so a stored run has it too.

Each answer weighs the square of its votes. An answer's chance is its share of all the weight, of which some is
kept for an answer that no path found. docs/methods.md explains the model, and docs/results.md checks it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from thinktree.core.answers import is_prose
from thinktree.core.ending import Ending
from thinktree.core.tree import Node, Tree
from thinktree.runtime.choices import choices_in_question, choices_in_schema


class Weights(NamedTuple):
    """The parameters that benchmarks/confidence.py fits."""

    power: float = 2.0  # an open answer weighs its votes to this power
    unseen: float = 0.15  # the weight of an answer that no path found
    both_ways: float = 1.0  # further votes for an answer that a chain and a program both gave


FITTED = Weights()
CEILING = 0.99  # however many paths agree, they can share one mistake
GUESSING = 4  # divided by the number of choices, further unseen weight: for two, about Laplace's rule of succession
TESTED = 0.9  # code that passes the tests in sight can still fail others
UNKNOWN = 0.5  # of prose that no judge valued


def chance(
    votes: float,
    rivals: Sequence[float] = (),
    *,
    both_ways: bool = False,
    choices: float = math.inf,
    weights: Weights = FITTED,
) -> float:
    """That an answer with these votes is right. `rivals` are the votes of each other answer."""
    luck = 1 / max(choices, 2)  # that two guesses agree
    power = weights.power * (1 - luck)
    unseen = weights.unseen + GUESSING * luck
    own = (votes + both_ways * weights.both_ways * (1 - luck)) ** power
    total = own + sum(rival**power for rival in rivals) + unseen
    return float(CEILING * (own + unseen * luck) / total)


def paths(nodes: Sequence[Node]) -> list[Node]:
    """Every answer, and every whole reply that gave none: it was invalid, or cut off."""
    ended = [node for node in nodes if node.answer is not None or (node.attempt and not node.children)]
    return [node for node in ended if not node.why.startswith("the run stopped")]  # through no fault of theirs


def confidence(
    ending: Ending,
    tree: Tree,
    settings: Mapping[str, Any],
    *,
    schema: Any = None,
    only_shape: bool = False,
    by_tests: bool = False,
) -> float | None:
    """None with no answer, and for the best of a score, which is neither right nor wrong.

    With `only_shape`, the one check is a schema, which a wrong answer passes as easily as a right one.
    `by_tests` is the task's `checks_by_tests`.
    """
    best = ending.best
    if ending.answer is None:
        return None
    if ending.confidence is not None:
        return ending.confidence
    if best is None or best.answer is None:  # only a part of an answer
        return 0.0
    if best.metric is not None:
        return 1.0 if best.solved else None
    if best.solved and by_tests:
        return TESTED
    if best.solved and not only_shape:
        return 1.0
    if best.check and not best.solved:
        return round(best.check.value * chance(1), 3)
    if best.score and settings.get("judge") == "checker":  # it has weighed the agreement already
        return best.score.value
    judged = best.score.value if best.score and settings.get("judge") not in ("consensus", "vote") else None
    if is_prose(best.answer) and not (schema or best.check):
        return UNKNOWN if judged is None else round(min(judged, chance(1)), 3)
    voted = _voted(best, paths(tree.nodes), _choices(best, settings, schema))
    return round(voted if judged is None else min(judged, voted), 3)


def _choices(best: Node, settings: Mapping[str, Any], schema: Any) -> float:
    if isinstance(listed := settings.get("choices"), list) and listed:
        return len(listed)
    return min(choices_in_schema(schema), choices_in_question(best.problem, best.answer or ""))


def _voted(best: Node, ended: Sequence[Node], choices: float) -> float:
    backers: dict[str, list[Node]] = defaultdict(list)
    for node in ended:
        if node.answer is not None:
            backers[node.vote].append(node)
    own = backers.pop(best.vote, [best])
    invalid = [1.0 for node in ended if node.answer is None]
    rivals = [_votes(nodes) for nodes in backers.values()] + invalid
    ways = {node.author.rpartition(", ")[2] for node in own}
    return chance(_votes(own), rivals, both_ways={"chain", "program"} <= ways, choices=choices)


def _votes(backers: Sequence[Node]) -> float:
    """Paths that share their first step share its mistakes, so four of them count as two."""
    return sum(math.sqrt(size) for size in Counter(node.subtree for node in backers).values())
