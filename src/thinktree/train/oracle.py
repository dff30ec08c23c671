"""Labels from a task's oracle."""

import random
from collections.abc import Iterator, Sequence

from thinktree.core.abilities import KnowsValues, ListsMoves
from thinktree.core.task import Task
from thinktree.train.labels import Label, move, start

FOLLOWED = (2, 1)  # good and bad states of each depth whose children are labelled too: about what a beam meets


def made_up(task: Task, count: int, seed: int) -> list[str]:
    """Up to `count` different problems, from a task that has `practice(random)`."""
    practice, source = getattr(task, "practice", None), random.Random(seed)
    return list(dict.fromkeys(practice(source) for _ in range(count * 3)))[:count] if practice else []


def oracle_labels(task: Task, problems: Sequence[str], barred: set[str], seed: int) -> Iterator[Label]:
    """All the children of a few states at each depth. The oracle is never asked about a barred state."""
    assert isinstance(task, KnowsValues) and isinstance(task, ListsMoves)
    chooser, known = random.Random(seed), dict[str, list[Label]]()
    for problem in problems:
        root = start(task, problem)
        frontier = [] if root.key in barred else [root]
        for _ in range(task.max_depth):
            level = []
            for state in frontier:
                if state.key not in known:
                    children = [move(task, state, thought) for thought in task.moves(state.own)]
                    known[state.key] = [Label(c, float(task.oracle(c.own))) for c in children if c.key not in barred]
                for child, value in known[state.key]:
                    steps = (*state.steps, child.steps[-1])
                    level.append(Label(child._replace(problem=problem, steps=steps, parent=state), value))
            yield from level
            unfinished = [label for label in level if task.answer(label.state.own) is None]
            chooser.shuffle(unfinished)
            good, bad = ([state for state, value in unfinished if (value > 0) is kind] for kind in (True, False))
            # What follows a bad state matters once; past that, it only repeats that there is no way back.
            frontier = good[: FOLLOWED[0]] + bad[: FOLLOWED[1] * (len(frontier[0].steps) == 0 if frontier else 0)]
