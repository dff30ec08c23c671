"""Turns a run into its outcome: the record that the folder keeps and the report adds up."""

import itertools
import math
from collections import Counter

from thinktree.bench import diagnosis
from thinktree.config import registry
from thinktree.core.abilities import AnswersInPart, Grade, ListsMoves, RunsCommands
from thinktree.core.records import Record
from thinktree.core.task import Task
from thinktree.core.tree import Node, Tree
from thinktree.runner.grading import Grader
from thinktree.runner.result import Result


async def examine(result: Result, task: Task, grader: Grader, samples_a_request: int) -> Record:
    """`task` is the run's own, which may not be the grader's."""
    tree, traits = result.tree, registry.traits(result.settings["method"])
    answers = dict.fromkeys(node.answer for node in tree if node.answer is not None)
    if isinstance(task, RunsCommands):  # the run has measured its own answers, as a grader would
        right = {answer: answer == result.answer for answer in answers}
        grade: Grade = {"correct": result.answer is not None, "after": result.after or 0}
    else:
        right = {answer: bool((await grader.grade(answer))["correct"]) for answer in answers}
        grade = {"correct": False} if result.answer is None else await grader.grade(result.answer)
    oracle = diagnosis.oracle_of(task, tree.root, grader.target)
    good = diagnosis.truths(tree, right, oracle)
    outcome: Record = diagnosis.census(tree, good) | {
        "correct": bool(grade["correct"]),
        "any": bool(grade["correct"]) or any(right.values()),
        "checked": any(node.check and node.check.passed is not None for node in tree),
        "measures": _measures(grade),
    }
    if isinstance(task, AnswersInPart):
        visited = [node.answer or task.partial_answer(node.state) for node in tree if node.fate != "illegal"]
        grades = [await grader.grade(answer) for answer in visited if answer is not None]
        best = max(grades, key=lambda each: [float(value) for value in each.values()], default={})
        outcome["measures"] |= {f"best visited {name}": float(value) for name, value in best.items()}
    if traits.votes:
        blind = bool(result.settings.get("blind"))
        outcome["curve"] = list(zip(_costs(tree, samples_a_request), _votes(tree, right, blind), strict=False))
        outcome["vote"] = [False, *_votes(tree, right, blind=True)][-1]
    if not outcome["correct"]:
        failure = diagnosis.failure(tree, good, result.stopped == "budget")
        if failure.cause == diagnosis.NEVER_PROPOSED and all(node.attempt for node in tree.nodes[1:]):
            readable = (
                oracle and traits.independent and not result.settings.get("direct") and isinstance(task, ListsMoves)
            )
            steps = [diagnosis.wrong_step(task, tree.root.state, n.thought, oracle) for n in _chains(tree) if oracle]
            failure = failure._replace(step=max(steps, default=None) if readable else None)
        outcome |= failure._asdict()
    return outcome


def seconds(result: Result) -> float:
    """The run's time. Where its samples came from the store, at least what they took when they were bought."""
    if result.paid.requests == result.usage.requests:
        return result.usage.seconds
    calls = result.tree.calls
    marks = sorted({0, len(calls), *(event.calls for event in result.tree.events)})
    waves = (max(call.seconds for call in calls[start:end]) for start, end in itertools.pairwise(marks))
    return max(result.usage.seconds, sum(waves))


def _measures(grade: Grade) -> dict[str, float]:
    return {name: float(value) for name, value in grade.items() if name != "correct"}


def _chains(tree: Tree) -> list[Node]:
    return [node for node in tree.root.children if node.attempt]


def _costs(tree: Tree, samples_a_request: int) -> list[int]:
    """The tokens of the first 1, 2, ... chains, had no more been asked for. A reply's tokens are shared by length."""
    fixed = sum(call.prompt_tokens + call.completion_tokens for call in tree.calls if call.role == "prepare")
    costs: list[int] = []
    written = 0.0
    for call in (tree.calls[at] for at in dict.fromkeys(node.calls[0] for node in _chains(tree))):
        length = sum(len(sample.text) + 1 for sample in call.samples)
        for sample in call.samples:
            written += call.completion_tokens * (len(sample.text) + 1) / length
            costs.append(round(fixed + written + call.prompt_tokens * math.ceil((len(costs) + 1) / samples_a_request)))
    return costs


def _votes(tree: Tree, right: dict[str, bool], blind: bool) -> list[bool]:
    """Whether the vote of the first 1, 2, ... chains is right. Unless `blind`, the check's verdict comes first."""
    votes = Counter[str]()
    first: dict[str, Node] = {}

    def standing(key: str) -> tuple[bool, float, int]:
        node = first[key]
        return (False, 0, votes[key]) if blind or not node.check else (node.solved, node.check.value, votes[key])

    results = []
    for node in _chains(tree):
        if node.answer is not None and (blind or not node.refuted):
            key = node.vote
            first.setdefault(key, node)
            votes[key] += 1
        results.append(bool(first) and right[first[max(first, key=standing)].answer or ""])
    return results
