"""Problems from the package reasoning-gym, which makes each from a seed and knows its rules."""

import importlib
import importlib.util
import json
import re
from typing import NamedTuple

from thinktree.core.abilities import Grade
from thinktree.core.errors import InputError, unknown
from thinktree.data import Row
from thinktree.runner.grading import Grader
from thinktree.sandbox import programs

PREFIX = "reasoning-gym:"
SECONDS = 60  # of processor time for one answer, the package's import included
RIGHT = "right"

# Its graders evaluate an answer as Python, so they run in the sandbox.
_GRADE = f"""
import json, sys
import reasoning_gym

family, seed, index, answer = json.load(sys.stdin)
problems = reasoning_gym.create_dataset(family, size=index + 1, seed=seed)
entry = problems[index]
print("ready", flush=True)
if problems.score_answer(answer, entry) >= 0.99:
    print("\\n{RIGHT}")
"""


class Source(NamedTuple):
    """What makes a problem again. As text, it stands in the place of a target."""

    family: str
    seed: int
    number: int

    def __str__(self) -> str:
        return f"{PREFIX}{self.family}:{self.seed}:{self.number}"


def source_of(target: str | None) -> Source | None:
    match = re.fullmatch(rf"{PREFIX}(\w+):(-?\d{{1,20}}):(\d{{1,9}})", target or "")
    return Source(match[1], int(match[2]), int(match[3])) if match else None


def target_of(row: Row) -> str | None:
    parts = [(row.text(column) or "").strip() for column in ("family", "seed", "index")]
    target = PREFIX + ":".join(parts).lower()
    return target if source_of(target) else None


def check_problem(source: Source, problem: str) -> None:
    """Another version of the package may make another problem, and would then grade answers to that one."""
    if importlib.util.find_spec("reasoning_gym") is None:
        raise InputError(
            "rows with a family, a seed and an index are graded by the package reasoning-gym. "
            "Install it with: pip install reasoning-gym"
        )
    gym = importlib.import_module("reasoning_gym")
    if source.family not in gym.factory.DATASETS:
        raise unknown("family", source.family, gym.factory.DATASETS)
    made = gym.create_dataset(source.family, size=source.number + 1, seed=source.seed)[source.number]["question"]
    if " ".join(made.split()) not in " ".join(problem.split()):
        raise InputError(
            "reasoning-gym makes another problem from this family, seed and index. "
            "Make the rows again, or install the version that made them."
        )


async def is_right(source: Source, answer: str) -> bool:
    """An answer on which the package's grader fails or hangs is wrong."""
    ran = await programs.run(_GRADE, SECONDS, json.dumps([*source, answer]))
    lines = ran.output.splitlines()
    if "ready" not in lines:
        cause = ran.error.strip().rpartition("\n")[2]
        raise InputError(
            f"reasoning-gym does not run in the sandbox ({cause}). It needs Linux, and to be installed with pip."
        )
    return lines[-1] == RIGHT and not ran.error


class GymGrader(Grader):
    async def _grade(self, answer: str) -> Grade:
        source = source_of(self.target)
        assert source
        return {"correct": bool(answer) and await is_right(source, answer)}
