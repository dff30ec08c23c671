"""States and their values, and their split into training and validation."""

import random
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from thinktree.core.abilities import ListsMoves
from thinktree.core.errors import InputError
from thinktree.core.task import Task
from thinktree.core.text import count
from thinktree.judges.trained import lines, way_of_writing, written

FEWEST = 16  # labelled states
VALIDATION_SHARE, VALIDATION_MOST = 0.1, 5000  # of the problems; labels


class State(NamedTuple):
    problem: str
    steps: tuple[str, ...]
    texts: tuple[str, ...]  # as a judge reads it
    parent: "State | None"
    task_state: Any  # None where the steps were taken as text alone

    @property
    def key(self) -> str:
        """Equal for states that a judge cannot tell apart, under whatever problem."""
        return self.texts[0]


class Label(NamedTuple):
    state: State
    value: float  # in [0, 1]


class Split(NamedTuple):
    training: list[Label]
    validation: list[Label]  # problem by problem, in a random order
    shared: list[Label]  # of the validation problems, but left to training
    counts: dict[str, int]


def start(task: Task, problem: str) -> State:
    task_state = task.start(problem)
    texts = written(task, way_of_writing(task), problem, (), task_state)
    return State(problem, (), texts, None, task_state)


def move(task: Task, state: State, thought: str) -> State:
    """One step under the task's rules. Raises `Illegal`."""
    step = task.take(state.task_state, thought)
    steps = (*state.steps, step.thought)
    texts = written(task, way_of_writing(task), state.problem, steps, step.state)
    return State(state.problem, steps, texts, state, step.state)


def is_finished(task: Task, state: State) -> bool:
    """Whether the task's rules find an answer in it."""
    return state.task_state is not None and task.answer(state.task_state) is not None


def follow(task: Task, state: State, steps: Sequence[str]) -> Iterable[State]:
    """The states along a path. Its text is kept as it is, slips and all, unless the task words its own states."""
    for line in lines(task, steps):
        if way_of_writing(task) == "wordings":
            state = move(task, state, line)
        else:
            taken = (*state.steps, line)
            state = State(state.problem, taken, written(task, "steps", state.problem, taken, None), state, None)
        yield state


def forks(labels: list[Label]) -> list[Label]:
    """Labels each state that has none, but lies on the way to several that do, with the mean of theirs."""
    known = {label.state.key for label in labels}
    below: dict[str, list[Label]] = {}
    for label in labels:
        state = label.state.parent
        while state and state.parent and state.key not in known:
            below.setdefault(state.key, []).append(Label(state, label.value))
            state = state.parent
    return [Label(some[0].state, fmean(one.value for one in some)) for some in below.values() if len(some) > 1]


def surroundings(task: Task, problems: Iterable[str]) -> set[str]:
    """The keys of these problems, and of every state one legal move from them."""
    roots = [start(task, problem) for problem in problems]
    keys = {root.key for root in roots}
    if isinstance(task, ListsMoves):
        for root in roots:
            keys |= {move(task, root, thought).key for thought in task.moves(root.task_state)}
    return keys


def without(labels: Iterable[Label], keys: set[str]) -> list[Label]:
    """The labels whose path touches none of these states."""

    def touches(state: State | None) -> bool:
        while state and state.key not in keys:
            state = state.parent
        return state is not None

    return [label for label in labels if not touches(label.state)]


def split(labels: Sequence[Label], seed: int, both_kinds: bool) -> Split:
    """Hold out whole problems, and leave no state on both sides.

    Different problems may reach one state. If it is a held-out problem's first step, training loses it; if it lies
    deeper, where in many games all problems meet, validation does.
    """
    by_problem: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        by_problem[label.state.problem].append(label)
    if len(labels) < FEWEST or len(by_problem) < 2:
        raise InputError(
            f"Too few labels: {len(labels)}, of {count(len(by_problem), 'problem')}. Training "
            f"needs at least {FEWEST} of two problems or more, and hundreds to be of use. Give more rows or runs."
        )
    if not _usable(labels, both_kinds):
        lacking = "wrong" if _usable(labels, False) else "right"
        raise InputError(
            f"All {len(labels):,} labels are of one class: no state is {lacking}. Add states that lead to {lacking} "
            "answers, from more problems, more roll-outs or another model."
        )
    problems = list(by_problem)
    shuffler = random.Random(seed)
    by_share = round(len(problems) * VALIDATION_SHARE)
    by_count = VALIDATION_MOST * len(problems) // len(labels)
    held_out = max(1, min(by_share, by_count))
    for attempt in range(12):  # a small set may need a larger share to have both kinds on both sides
        shuffler.shuffle(problems)
        size = min(held_out + attempt, len(problems) // 2)
        held = [label for problem in problems[:size] for label in by_problem[problem]]
        rest = [label for problem in problems[size:] for label in by_problem[problem]]
        training = without(rest, {label.state.key for label in held if len(label.state.steps) <= 1})
        seen = {label.state.key for label in training}
        validation = [label for label in held if label.state.key not in seen]
        if _usable(training, both_kinds) and _usable(validation, both_kinds):
            keys = {label.state.key for label in validation}
            counts = {
                "training_problems": len(problems) - size,
                "training_states": len(seen),
                "training_good": len({label.state.key for label in training if label.value > 0}),
                "validation_problems": size,
                "validation_states": len(keys),
                "shared_states": len({label.state.key for label in held} & {label.state.key for label in rest}),
                "overlap": len(keys & seen),
            }
            return Split(training, validation, [label for label in held if label.state.key in seen], counts)
    raise InputError(
        "Too few problems have right and wrong states of their own to hold some out for validation. "
        "Give labels of more problems."
    )


def _usable(labels: Sequence[Label], both_kinds: bool) -> bool:
    values = {label.value for label in labels}
    return len(values) > 1 if both_kinds else max(values, default=0) > 0
