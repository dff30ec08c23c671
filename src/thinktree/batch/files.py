"""A batch from a file to a file."""

import asyncio
import contextlib
import functools
import json
import logging
import os
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinktree.api import transfer
from thinktree.api.assembly import Assembly
from thinktree.api.job import Job
from thinktree.api.preview import preview
from thinktree.api.recipe import INCIDENTAL, Recipe, pinned, signature
from thinktree.api.scheduler import FAILURES_IN_A_ROW, connected, schedule, shared
from thinktree.api.session import Session
from thinktree.api.stores import StoreArgument
from thinktree.batch import writing
from thinktree.batch.progress import ProgressFile
from thinktree.batch.rows import Cells, Rows, Template
from thinktree.batch.worker import Done, Work, Worker, checked
from thinktree.core.errors import InputError, ModelError, ThinktreeError
from thinktree.core.records import Record
from thinktree.core.text import clip
from thinktree.core.usage import Budget
from thinktree.runtime.blocking import block
from thinktree.runtime.budget import FREE, PICO, CapReached, Ledger, Remote
from thinktree.runtime.files import user_path
from thinktree.runtime.sampler import digest

log = logging.getLogger("thinktree")

ADDED = ("answer", "status", "agreement", "run")
SAVE_SECONDS = 0.5


@dataclass
class Tally:
    """Of the rows. Tokens and dollars count what earlier tries of the same batch bought too."""

    rows: int = 0
    done: int = 0
    errors: int = 0
    tokens: int = 0
    usd: float = 0.0
    stopped: str = "finished"  # or cap, interrupted or error
    overspent: dict[str, float] | None = None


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
    on_progress: Callable[[Tally], None] | None = None,
    **options: Any,
) -> Tally:
    """Solve a problem for each row of a file, and write the rows with their answers. The same call again resumes."""
    source, target = _paths(data, out)
    options, asking = (
        pinned({"seed": 0} | {name: value for name, value in options.items() if value is not None}),
        Template(template),
    )
    assembly, total, parallel = checked(options, total, parallel)
    rows = Rows(source, asking, encoding)
    size, columns = _survey(rows, asking, source)
    writing.check_form(target, size)
    with connected(ray), contextlib.closing(ProgressFile(target)) as progress:
        if progress.is_new and target.exists():
            log.warning("%s exists, and will be replaced when this batch stops.", out)
        tally = Tally(size)
        job = _Batch(rows, asking, options, assembly, progress, tally, on_progress or (lambda _: None))
        block(job.run(total, parallel, ray is not None, Session(store)))
        names = {name: _free_name(name, columns) for name in columns}
        writing.write(
            target, writing.Table([*names.values(), *ADDED], functools.partial(job.answered, names), rows.mark)
        )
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
    **options: Any,
) -> Record:
    """The dry run of the first row that has a problem, and the number of rows. It refuses what `batch` would."""
    (source, target), asking = _paths(data, out), Template(template)
    checked({name: value for name, value in options.items() if value is not None}, total, parallel)
    size, _ = _survey(rows := Rows(source, asking, encoding), asking, source)
    writing.check_form(target, size)
    first = next(filter(None, map(asking.fill, rows)), "")
    return block(preview(Job.alone(first, options, False, None))) | {"rows": size}


def _paths(data: str | os.PathLike[str], out: str | os.PathLike[str]) -> tuple[Path, Path]:
    source, target = user_path(data), user_path(out)
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot write {out}: {'it is a folder' if target.is_dir() else 'its folder does not exist'}.")
    if source.exists() and target.exists() and source.samefile(target):
        raise InputError(f"{out} is the input, which is never written to. Choose another --out.")
    return source, target


def _survey(rows: Rows, asking: Template, source: Path) -> tuple[int, dict[str, None]]:
    """The number of rows, and the columns."""
    size, columns = 0, dict[str, None]()
    for cells in rows:
        columns.update(dict.fromkeys(cells))
        size += 1
    if not size:
        raise InputError(f"{source} has no rows.")
    asking.check([*columns], source)
    return size, columns


def _free_name(name: str, columns: dict[str, None]) -> str:
    own = name
    while name.casefold() in ADDED or (name != own and name in columns):
        name = f"input_{name}"
    return name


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
        recipe = Recipe.of(self.options)
        settings = {name: value for name, value in self.assembly.options.items() if name not in INCIDENTAL}
        objects = {name: signature(value) for name, value in recipe.objects.items() if name not in INCIDENTAL}
        files = sorted(recipe.fingerprints().values())
        self._settings = digest(
            json.dumps([settings, objects, files, self.assembly.plan.rules], sort_keys=True, default=str)
        )
        self._try = secrets.token_hex(4)  # a row that failed in an earlier one is tried again
        self._waiting: dict[str, int] = {}  # by run in flight, its rows

    def _run_of(self, problem: str) -> str:
        """Equal problems under equal settings have one run, whenever they are met."""
        return "b" + digest(f"{self._settings} {problem}")[:15]

    def _todo(self) -> Iterator[Work]:
        for problem in map(self.template.fill, self.rows):
            if self.tally.stopped != "finished":
                return
            found = self.progress.get(run := self._run_of(problem))
            if run in self._waiting:
                self._waiting[run] += 1
            elif found and found.get("failed in", self._try) == self._try:
                self._count("failed in" in found, 1)
            else:
                self._waiting[run] = 1
                yield Work(problem, run)

    def _count(self, failed: bool, rows: int) -> None:
        self.tally.done += rows
        self.tally.errors += rows * failed

    async def run(self, total: Budget, parallel: int, on_ray: bool, session: Session) -> None:
        models, known = self.assembly.models, self.progress.get(f"identities {self._settings}")
        identities = known or {role: model.identity for role, model in models.items()}  # so that a server may move
        self.progress.put(f"identities {self._settings}", identities)
        ledger = shared(Ledger(total, self.progress.get(f"spent {self._settings}", FREE)), on_ray)
        store = bool(session.store) if on_ray else session.store or False
        make = functools.partial(Worker, options=self.options, ledger=ledger, store=store, identities=identities)
        local = any("local" in model.capabilities for model in models.values())
        saving, streak = asyncio.create_task(self._keep_saving(ledger)), 0
        try:
            async with (
                schedule(make, parallel, on_ray, local, functools.partial(ledger, "abandon")) as each,
                contextlib.aclosing(each(self._todo())) as finished,
            ):
                async for work, done in finished:
                    if done.packed and session.store:
                        transfer.unpack(session.store, done.packed, work.run)
                    failed = self._record(work, done)
                    streak = streak + 1 if failed and work.problem else streak * failed
                    if streak >= FAILURES_IN_A_ROW or (streak and self.tally.errors == self.tally.rows):
                        kind = InputError if isinstance(done.error, InputError) else ModelError
                        raise kind(f"Row after row failed. The last: {done.error} The same command goes on from here.")
        except asyncio.CancelledError:
            self.tally.stopped = "interrupted"
        except ThinktreeError as error:
            self.tally.stopped, self.failure = "error", error
        finally:
            saving.cancel()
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
            "agreement": result.agreement,
            "run": result.run or None,
        }
        if done.error:
            outcome |= {"answer": None, "status": "error", "failed in": self._try}
            if self.tally.errors < 3:
                which = f"The row '{clip(work.problem, 60)}'" if work.problem else "A row"
                log.warning("%s failed, and is marked: %s", which, done.error if work.problem else "it is empty.")
        self.progress.put(run, outcome)
        self._count(bool(done.error), rows)
        return bool(done.error) and not again

    async def _keep_saving(self, ledger: Remote) -> None:
        while True:
            await self._save(ledger)
            await asyncio.sleep(SAVE_SECONDS)

    async def _save(self, ledger: Remote) -> None:
        """Requests in flight are saved at their worst, which is what a kill would leave them at."""
        self.progress.put(f"spent {self._settings}", await ledger("spent", True))
        tokens, picodollars, _ = await ledger("spent", False)
        self.tally.tokens, self.tally.usd = tokens, picodollars / PICO
        self.on_progress(self.tally)

    def answered(self, names: dict[str, str]) -> Iterator[Cells]:
        for cells in self.rows:
            found = self.progress.get(self._run_of(self.template.fill(cells)), {"status": "unfinished"})
            yield {names[name]: value for name, value in cells.items()} | {name: found.get(name) for name in ADDED}
