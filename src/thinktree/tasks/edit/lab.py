"""Tries versions of the files against the user's commands."""

import asyncio
import contextlib
import inspect
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.checks.metric import last_score, measured, read_score
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.tree import Check
from thinktree.runtime.processes import in_thread
from thinktree.runtime.verifier import as_check
from thinktree.tasks.edit.counts import counts
from thinktree.tasks.edit.shell import Shell
from thinktree.tasks.edit.workspace import Project, Workspace

SECONDS = 60  # of one command, unless the user sets a limit
TIMED_OUT = 124

Command = str | Sequence[str] | Callable[[Path], Any]


class Commands(NamedTuple):
    check: Command | None = None
    metric: Command | None = None
    holdout: Command | None = None
    sign: int = 0
    seconds: float | None = None


class Trial(NamedTuple):
    """One run of a version. It is stored as JSON."""

    passed: bool
    share: float  # of the tests
    output: str
    metric: float | None = None
    code: int = 0  # of the last command to run
    seconds: float = 0.0  # of the slowest
    tests: int = 0
    touched: Sequence[str] = ()  # files that it changed
    gated: bool = False  # it failed the check, so no score was asked for


class Lab:
    def __init__(self, project: Project, commands: Commands, shell: Shell, jobs: int) -> None:
        self._project, self._commands, self._shell = project, commands, shell
        self._place = tempfile.TemporaryDirectory(prefix="thinktree-", ignore_cleanup_errors=True)
        self._turns, self._idle = asyncio.Semaphore(jobs), list[Workspace]()
        self.seconds = commands.seconds or SECONDS

    def close(self) -> None:
        self._place.cleanup()

    async def run(self, files: Mapping[str, bytes], holdout: bool = False) -> Trial:
        """The check, then any metric. The holdout stands in for the last of these."""
        check, metric, other = self._commands[:3]
        if holdout:
            check, metric = (check, other) if metric else (other, None)
        async with self._workspace() as space:
            space.write(files)
            try:
                trial = await self._run(check, space, scores=False) if check else Trial(True, 1.0, "")
                if metric and trial.passed:
                    scored = await self._run(metric, space, scores=True)
                    trial = scored._replace(seconds=max(trial.seconds, scored.seconds), tests=trial.tests)
                elif metric:
                    trial = trial._replace(gated=True)
            finally:
                touched = space.restore()
        return trial._replace(touched=touched)

    @contextlib.asynccontextmanager
    async def _workspace(self) -> AsyncIterator[Workspace]:
        async with self._turns:
            space = self._idle.pop() if self._idle else await in_thread(self._new_workspace)
            yield space
            self._idle.append(space)

    def _new_workspace(self) -> Workspace:
        try:
            space = Workspace(self._project, Path(tempfile.mkdtemp(dir=self._place.name)))
            self._shell.furnish(space)
        except OSError as error:
            raise InputError(
                f"Cannot copy the project ({error}). Make room in {self._place.name}, or set TMPDIR."
            ) from None
        space.seal()
        return space

    async def _run(self, command: Command, space: Workspace, scores: bool) -> Trial:
        started = time.monotonic()
        try:
            trial = await (self._call if callable(command) else self._execute)(command, space, scores)
        except TimeoutError:
            trial = Trial(False, 0.0, f"It did not finish within {self.seconds:.3g} seconds.", code=TIMED_OUT)
        return trial._replace(seconds=time.monotonic() - started)

    async def _execute(self, command: Any, space: Workspace, scores: bool) -> Trial:
        code, out, errors = await self._shell.run(command, space, self.seconds)
        output = f"{out}\n{errors}".strip()
        if scores and not code:
            return _scored(measured(last_score(out), output))
        passes, tests = (not scores and counts(output)) or (0, 0)
        return Trial(not code, 1.0 if not code else min(passes / (tests or 1), 0.99), output, code=code, tests=tests)

    async def _call(self, function: Any, space: Workspace, scores: bool) -> Trial:
        async def result() -> Any:
            found = await in_thread(function, space.folder)
            return await found if inspect.isawaitable(found) else found

        try:
            found = await asyncio.wait_for(result(), self.seconds)
        except (ThinktreeError, TimeoutError):
            raise
        except (Exception, SystemExit) as error:
            return Trial(False, 0.0, f"{type(error).__name__}: {error}", code=1)
        if scores:
            return _scored(read_score(found))
        check = as_check(False if found is None else found)
        assert check
        return Trial(check.passed is True, check.value, check.feedback)


def _scored(check: Check) -> Trial:
    metric = getattr(check, "metric", None)
    return Trial(metric is not None, float(metric is not None), check.feedback, metric)
