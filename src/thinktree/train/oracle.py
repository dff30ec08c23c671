"""Labels from a task's oracle."""

import random
from collections.abc import Iterator, Sequence

from thinktree.core.abilities import KnowsValues, ListsMoves
from thinktree.core.task import Task
from thinktree.train.labels import Label, move, start

GOOD_FOLLOWED, BAD_FOLLOWED = 2, 1  # states of a depth whose children are labelled too: about what a beam meets


def made_up(task: Task, count: int, seed: int) -> list[str]:
    """Up to `count` different problems, from a task that has `practice(random)`."""
    practice = getattr(task, "practice", None)
    if not practice:
        return []
    chance = random.Random(seed)
    distinct = dict.fromkeys(practice(chance) for _ in range(count * 3))
    return list(distinct)[:count]


def oracle_labels(task: Task, problems: Sequence[str], barred: set[str], seed: int) -> Iterator[Label]:
    """All the children of a few states at each depth. The oracle is never asked about a barred state."""
    assert isinstance(task, KnowsValues) and isinstance(task, ListsMoves)
    chance = random.Random(seed)
    known: dict[str, list[Label]] = {}  # the children of each state, by its key
    for problem in problems:
        root = start(task, problem)
        frontier = [] if root.key in barred else [root]
        for depth in range(task.max_depth):
            level = []
            for state in frontier:
                if state.key not in known:
                    children = [move(task, state, thought) for thought in task.moves(state.task_state)]
                    known[state.key] = [
                        Label(c, float(task.oracle(c.task_state))) for c in children if c.key not in barred
                    ]
                for child, value in known[state.key]:
                    steps = (*state.steps, child.steps[-1])
                    level.append(Label(child._replace(problem=problem, steps=steps, parent=state), value))
            yield from level
            unfinished = [label for label in level if task.answer(label.state.task_state) is None]
            chance.shuffle(unfinished)
            good = [state for state, value in unfinished if value > 0]
            bad = [state for state, value in unfinished if value <= 0]
            frontier = good[:GOOD_FOLLOWED]
            if depth == 0:  # what follows a bad state matters once; later it only repeats that there is no way back
                frontier += bad[:BAD_FOLLOWED]
