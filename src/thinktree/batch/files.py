"""A batch from a file to a file."""

import asyncio
import contextlib
import functools
import logging
import os
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinktree.batch import writing
from thinktree.batch.answers import value_of
from thinktree.batch.books import Books
from thinktree.batch.format1 import released_lines
from thinktree.batch.identity import identify
from thinktree.batch.output import Line, Output, cells_digest, has_content, not_ours
from thinktree.batch.progress import ProgressFile, progress_path
from thinktree.batch.rows import Cells, Rows, Template
from thinktree.batch.streak import Streak
from thinktree.batch.table import Table
from thinktree.batch.worker import Done, Work, Worker, checked
from thinktree.config.assembly import Assembly
from thinktree.config.recipe import pinned
from thinktree.config.session import Session
from thinktree.config.stores import StoreArgument
from thinktree.core.errors import InputError, ModelError, ThinktreeError
from thinktree.core.records import Record
from thinktree.core.text import clip, count
from thinktree.core.usage import Budget
from thinktree.runner import transfer
from thinktree.runner.job import Job
from thinktree.runner.preview import preview
from thinktree.runner.scheduler import FAILURES_IN_A_ROW, connected, schedule, shared
from thinktree.runtime.blocking import block
from thinktree.runtime.budget import CapReached, Remote
from thinktree.runtime.files import user_path

log = logging.getLogger("thinktree")

ADDED = ("answer", "status", "confidence", "agreement", "run")
SAVE_SECONDS = 0.5


class NoAnswers(ModelError):
    """The model replied, but row after row ended with no answer."""


@dataclass
class Tally:
    """Of the rows. Tokens and dollars count all that was ever bought for this output, under any options."""

    rows: int = 0
    done: int = 0  # those with an error or with no answer too
    errors: int = 0
    tokens: int = 0
    usd: float | None = 0.0  # None if a price is unknown
    stopped: str = "finished"  # or cap, interrupted, no_answer or error
    overspent: dict[str, float] | None = None
    answered: int = 0
    unanswered: int = 0
    written: bool = False  # whether the output was


def batch(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    template: str | None = None,
    encoding: str | None = None,
    total: Budget | None = None,
    parallel: int | None = None,
    ray: str | None = None,
    store: StoreArgument = None,
    overwrite: bool = False,
    on_progress: Callable[[Tally], None] | None = None,
    **options: Any,
) -> Tally:
    """Solve a problem for each row of a file, and write the rows with their answers. The same call again resumes.

    An output that this batch did not write, or that has been edited since, is replaced only with `overwrite`.
    """
    source, target = _paths(data, out)
    options, asking = _given(options), Template(template)
    assembly, total, parallel = checked(options, total, parallel)
    rows = Rows(source, asking, encoding)
    size = _survey(rows, asking, source)
    writing.check_form(target, rows.source, ADDED)
    _refuse_unknown(target, overwrite)
    with contextlib.closing(ProgressFile(target)) as progress:
        tally = Tally(size)
        job = _Batch(rows, asking, options, assembly, progress, tally, on_progress or (lambda _: None))
        output = job.claim(target, overwrite)
        with connected(ray):
            block(job.run(total, parallel, ray is not None, Session(store)))
        table = Table(rows.source, ADDED, job.outcome)
        try:
            output.replace(lambda draft: writing.write(draft, table), job.lines())
            tally.written = True
        except ThinktreeError as error:
            if job.failure:
                log.warning("%s", error)
            job.failure = job.failure or error
    if job.failure:
        job.failure.result = tally
        raise job.failure
    return tally


def preview_batch(
    data: str,
    out: str,
    *,
    template: str | None,
    encoding: str | None,
    total: Budget,
    parallel: int | None,
    overwrite: bool = False,
    **options: Any,
) -> Record:
    """The dry run of the first row that has a problem, and the number of rows. It refuses what `batch` would."""
    (source, target), asking = _paths(data, out), Template(template)
    assembly, _, _ = checked(_given(options), total, parallel)
    size = _survey(rows := Rows(source, asking, encoding), asking, source)
    writing.check_form(target, rows.source, ADDED)
    _refuse_unknown(target, overwrite)
    if has_content(target) and not overwrite:
        with contextlib.closing(ProgressFile(target)) as progress:
            _Batch(rows, asking, _given(options), assembly, progress, Tally(), lambda _: None).claim(target, False)
    first = next(filter(None, map(asking.fill, rows)), "")
    return block(preview(Job.alone(first, options, False, None))) | {"rows": size}


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return pinned({"seed": 0} | {name: value for name, value in options.items() if value is not None})


def _refuse_unknown(target: Path, overwrite: bool) -> None:
    """Before a progress file is made, so that a refusal leaves nothing behind."""
    if has_content(target) and not overwrite and not progress_path(target).exists():
        raise not_ours(target)


def _paths(data: str | os.PathLike[str], out: str | os.PathLike[str]) -> tuple[Path, Path]:
    source, target = user_path(data), user_path(out)
    real = Path(os.path.realpath(target))
    if real.is_dir():
        raise InputError(f"Cannot write {out}: it is a folder.")
    if not real.parent.is_dir():
        raise InputError(f"Cannot write {out}: its folder does not exist.")
    if os.path.lexists(real) and not real.is_file():
        raise InputError(f"Cannot write {out}: it is not a plain file. Choose another --out.")
    if source.exists() and target.exists() and source.samefile(target):
        raise InputError(f"{out} is the input, which is never written to. Choose another --out.")
    return source, target


def _survey(rows: Rows, asking: Template, source: Path) -> int:
    """The number of rows."""
    size, columns = 0, dict[str, None]()
    for cells in rows:
        columns.update(dict.fromkeys(cells))
        size += 1
    if not size:
        raise InputError(f"{source} has no rows.")
    asking.check([*columns], rows.source)
    return size


def _is_answered(outcome: Record) -> bool:
    return outcome.get("status") in ("answered", "solved")


@dataclass
class _Batch:
    rows: Rows
    template: Template
    options: dict[str, Any]
    assembly: Assembly
    progress: ProgressFile
    tally: Tally
    on_progress: Callable[[Tally], None]
    failure: ThinktreeError | None = None

    def __post_init__(self) -> None:
        self._identity = identify(self.options, self.assembly, self.progress)
        self._try = secrets.token_hex(4)  # a row that failed in an earlier one is tried again
        self._waiting: dict[str, int] = {}  # by run in flight, its rows

        self._all_begun = False

    def claim(self, target: Path, overwrite: bool) -> Output:
        """Refuse, before anything is bought, an output that holds what this batch could not write again."""
        output = Output(target, self.rows.mark, self.progress, overwrite)
        output.claim(lambda: released_lines(target, self.rows, self.progress))
        output.check_rows(self.lines())
        return output

    def lines(self) -> list[Line]:
        lines = []
        for cells in self.rows:
            run = self._identity.run_of(self.template.fill(cells))
            found = self.progress.get(run, {})
            finished = bool(found) and "failed in" not in found
            lines.append(Line(cells_digest(cells), run, _is_answered(found), finished))
        return lines

    def _todo(self) -> Iterator[Work]:
        """After a cap it goes on counting, since rows further down may have been answered before."""
        for problem in map(self.template.fill, self.rows):
            run = self._identity.run_of(problem)
            found = self.progress.get(run)
            if run in self._waiting:
                self._waiting[run] += 1
            elif found and found.get("failed in", self._try) == self._try:
                self._count(found, 1)
            elif self.tally.stopped == "finished":
                self._waiting[run] = 1
                yield Work(problem, run)
        self._all_begun = True

    def _count(self, outcome: Record, rows: int, bought: bool = False) -> None:
        self.tally.done += rows
        if "failed in" in outcome:
            self.tally.errors += rows
            return
        if _is_answered(outcome):
            self.tally.answered += rows
        else:
            self.tally.unanswered += rows
        self._streak.add(_is_answered(outcome), bought)

    async def run(self, total: Budget, parallel: int, on_ray: bool, session: Session) -> None:
        models, identities = self.assembly.models, self._identity.models
        self.progress.upgrade()
        self._books, self._streak = Books(self.progress, models.values()), Streak(parallel)
        ledger, todo = shared(self._books.ledger(total), on_ray), self._todo()
        reason = ""  # of the last row with no answer
        store = bool(session.store) if on_ray else session.store or False
        make = functools.partial(Worker, options=self.options, ledger=ledger, store=store, identities=identities)
        local = any("local" in model.capabilities for model in models.values())
        saving, streak = asyncio.create_task(self._keep_saving(ledger)), 0
        try:
            async with (
                schedule(make, parallel, on_ray, local, functools.partial(ledger, "abandon")) as each,
                contextlib.aclosing(each(todo)) as finished,
            ):
                async for work, done in finished:
                    if done.packed and session.store:
                        transfer.unpack(session.store, done.packed, work.run)
                    failed = self._record(work, done)
                    streak = streak + 1 if failed and work.problem else streak * failed
                    if streak >= FAILURES_IN_A_ROW or (streak and self.tally.errors == self.tally.rows):
                        kind = InputError if isinstance(done.error, InputError) else ModelError
                        raise kind(f"Row after row failed. The last: {done.error} The same command goes on from here.")
                    if not done.error and done.result.status == "no_answer":
                        reason = f" The last: {done.result.reason}"
                    if self._streak.hopeless and not (self._all_begun and self.tally.answered):
                        which = count(self._streak.length, "row")
                        raise NoAnswers(
                            f"{which} in a row got no answer, so the batch stopped.{reason} "
                            "Correct the options, or run the same command to go on with the other rows."
                        )
            if self.tally.unanswered and not self.tally.answered:
                raise NoAnswers(f"No row got an answer.{reason}")
        except NoAnswers as error:
            self.tally.stopped, self.failure = "no_answer", error
        except asyncio.CancelledError:
            self.tally.stopped = "interrupted"
        except ThinktreeError as error:
            self.tally.stopped, self.failure = "error", error
        finally:
            saving.cancel()
            for _ in todo:  # it has stopped, so this only counts
                pass
            await self._save(ledger)
            await session.close()
            self.tally.overspent = total.overspent(self.tally.tokens, self.tally.usd)

    def _record(self, work: Work, done: Done) -> bool:
        """Returns whether it failed for the first time: one that failed before must not bar the way to the rest."""
        run, result = work.run or "", done.result
        rows, again = self._waiting.pop(run), self.progress.get(run) is not None
        if isinstance(done.error, CapReached):
            self.tally.stopped = "cap"
            return False
        outcome = {
            "answer": result.answer,
            "status": result.status,
            "confidence": result.confidence,
            "agreement": result.agreement,
            "run": result.run or None,
        }
        if done.error:
            outcome |= {"answer": None, "status": "error", "failed in": self._try}
            if self.tally.errors < 3:
                which = f"The row '{clip(work.problem, 60)}'" if work.problem else "A row"
                log.warning("%s failed, and is marked: %s", which, done.error if work.problem else "it is empty.")
        self.progress.put(run, outcome)
        self._count(outcome, rows, bought=True)
        return bool(done.error) and not again

    async def _keep_saving(self, ledger: Remote) -> None:
        while True:
            await self._save(ledger)
            await asyncio.sleep(SAVE_SECONDS)

    async def _save(self, ledger: Remote) -> None:
        """Requests in flight are saved at their worst, which is what a kill would leave them at."""
        self._books.save(await ledger("spent", True))
        tokens, picodollars, _ = await ledger("spent", False)
        self.tally.tokens, self.tally.usd = tokens, self._books.usd(picodollars)
        self.on_progress(self.tally)

    def outcome(self, cells: Cells) -> Cells:
        found: Cells = self.progress.get(self._identity.run_of(self.template.fill(cells)), {"status": "unfinished"})
        return found | {"answer": value_of(found.get("answer"), self.assembly)}
