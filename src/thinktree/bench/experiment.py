"""Runs a design into a folder, going on from wherever it last stopped."""

import asyncio
import contextlib
import functools
import hashlib
import json
import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinktree.bench.arms import Arm
from thinktree.bench.design import Design
from thinktree.bench.folder import Folder, former_defaults
from thinktree.bench.problems import Data
from thinktree.bench.report import TREES, Report, publish
from thinktree.bench.summary import Totals
from thinktree.bench.worker import Work, Worker
from thinktree.config import registry
from thinktree.config.stores import store_path
from thinktree.core.errors import InputError, ModelError, ThinktreeError, require
from thinktree.core.records import Record
from thinktree.core.usage import Budget
from thinktree.runner import transfer
from thinktree.runner.scheduler import FAILURES_IN_A_ROW, PARALLEL, PARALLEL_LOCAL, Each, connected, schedule, shared
from thinktree.runtime.blocking import block
from thinktree.runtime.budget import FREE, PICO, Ledger, Remote
from thinktree.runtime.files import user_path
from thinktree.runtime.store import Store

log = logging.getLogger("thinktree")

FORECAST_AFTER = 3  # problems
MOST_CHAINS = 1000  # of the vote that matches the dearest method
SAVE_SECONDS = 0.5

_CHOICE = ("rows", "problem_column", "target_column", "controls", "encoding")


@dataclass
class Progress:
    """`estimate` is known from the start. The rest counts what the folder already held too."""

    estimate: Record
    folder: Path
    runs: int
    done: int = 0
    errors: int = 0
    tokens: int = 0
    usd: float = 0.0
    likely: tuple[int, float] | None = None  # tokens and dollars of all the runs, once a few problems are done


def bench(
    data: Data,
    *,
    out: str | os.PathLike[str] | None = None,
    rows: str | range | None = None,
    problem_column: str | None = None,
    target_column: str | None = None,
    encoding: str | None = None,
    total: Budget | None = None,
    parallel: int | None = None,
    ray: str | None = None,
    store: str | os.PathLike[str] | bool | None = None,
    controls: bool = True,
    match: bool = True,
    trees: int = TREES,
    on_progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Report:
    """Compare methods on a data set, and write the report into `out`. The same call again resumes.

    `options` are those of `solve`. Of them, method, judge, width, samples, budget_tokens, budget_usd and seed take
    lists. `total` caps what the whole bench buys. A reached cap or Ctrl-C returns the report so far.
    """
    _require()
    total = total or Budget()
    if not isinstance(total, Budget) or total.seconds is not None:
        raise InputError("total must be a thinktree.Budget of tokens, usd or requests, as in Budget(usd=5).")
    if not (parallel is None or (isinstance(parallel, int) and 1 <= parallel <= 1000)):
        raise InputError(f"--parallel must be a whole number from 1 to 1,000, not {parallel!r:.40}.")
    options = (former_defaults(user_path(out)) if out else {}) | options
    design = Design(data, options, rows, problem_column, target_column, controls, encoding)
    if total.usd is not None and (unpriced := [model.name for model in design.models.values() if not model.price]):
        raise InputError(
            f"--total-usd needs the price of {unpriced[0]}, which is unknown. "
            "Give --price IN,OUT in dollars per million tokens, or set --total-tokens."
        )
    manifest = design.manifest() | {"store": _store_name(store)}
    tag = hashlib.sha256(json.dumps(manifest["settings"]).encode()).hexdigest()[:8]
    with connected(ray), contextlib.closing(Folder(user_path(out or f"bench-{tag}"), manifest)) as folder:
        folder.fill(design.problems())
        folder.note("commands", design.commands())
        if store is not None:
            folder.note("store", manifest["store"])
        with contextlib.closing(Store(folder.store)) if folder.store else contextlib.nullcontext() as opened:
            experiment = _Experiment(design, folder, opened, ray is not None, on_progress)
            block(experiment.run(total, parallel, match))
        folder.note("stopped", experiment.stopped)
        report = publish(folder, trees)
    if experiment.failure:
        experiment.failure.result = report
        raise experiment.failure
    return report


def estimate(data: Data, *, match: bool = True, **arguments: Any) -> Record:
    """The arms that `bench` would run, and about the most that they would cost. Nothing is called or written."""
    _require()
    choice = {name: arguments.pop(name) for name in _CHOICE if name in arguments}
    return block(Design(data, arguments, **choice).estimate(match))


def read_report(folder: str | os.PathLike[str], trees: int = TREES) -> Report:
    """The report of a bench, finished or not, written afresh from its folder. No model is called."""
    _require()
    with contextlib.closing(Folder(user_path(folder))) as opened:
        return publish(opened, trees)


def _require() -> None:
    require("bench", "bench", "matplotlib", "pooch", "scipy")


def _store_name(store: str | os.PathLike[str] | bool | None) -> str | None:
    if store in (None, True) and not os.environ.get("THINKTREE_STORE"):
        return "store.db"  # thousands of runs would bury the user's own
    path = store_path(store)
    return str(path.resolve()) if path else None


class _Experiment:
    def __init__(
        self,
        design: Design,
        folder: Folder,
        store: Store | None,
        on_ray: bool,
        on_progress: Callable[[Progress], None] | None,
    ) -> None:
        self._design, self._folder, self._store, self._on_ray = design, folder, store, on_ray
        self._on_progress = on_progress or (lambda _: None)
        self._progress = Progress({}, folder.path, 0)
        self._retried: set[tuple[int, int]] = set()
        self.stopped = "finished"
        self.failure: ThinktreeError | None = None
        self._seen: Counter[str] = Counter()

    async def run(self, total: Budget, parallel: int | None, match: bool) -> None:
        design, folder = self._design, self._folder
        self._progress.estimate = await design.estimate(match)
        local = any("local" in model.capabilities for model in design.models.values())
        most = min(model.concurrency for model in design.models.values())
        parallel = parallel or min(PARALLEL_LOCAL if local else PARALLEL, most)
        ledger = shared(Ledger(total, folder.noted("spent", FREE)), self._on_ray)
        store = bool(self._store) if self._on_ray else self._store or False
        identities = folder.manifest["identities"]  # as first recorded, so that a server may move
        make = functools.partial(Worker, options=design.options, identities=identities, ledger=ledger, store=store)
        folder.note("stopped", "interrupted")  # if this process is killed
        saving = asyncio.create_task(self._keep_saving(ledger))
        try:
            async with schedule(make, parallel, self._on_ray, local, functools.partial(ledger, "abandon")) as each:
                await self._run_arms(each, design.arms)
                if match and self.stopped == "finished" and (arm := self._matching_arm()):
                    await self._run_arms(each, [arm])
        except asyncio.CancelledError:
            self.stopped = "interrupted"
        except ThinktreeError as error:
            self.stopped, self.failure = "error", error
        finally:
            saving.cancel()
            await self._save(ledger)
            folder.note("overspent", total.overspent(self._progress.tokens, self._progress.usd))

    async def _keep_saving(self, ledger: Remote) -> None:
        while True:
            await asyncio.sleep(SAVE_SECONDS)
            await self._save(ledger)

    async def _save(self, ledger: Remote) -> None:
        """Requests in flight are saved at their worst, which is what a kill would leave them at."""
        self._folder.note("spent", await ledger("spent", True))
        tokens, picodollars, _ = await ledger("spent", False)
        self._progress.tokens, self._progress.usd = tokens, picodollars / PICO
        self._on_progress(self._progress)

    async def _run_arms(self, each: Each, arms: Sequence[Arm]) -> None:
        progress, streak, last = self._progress, 0, Record()
        needing = {arm.name for arm in arms if not arm.modelless}
        runs = self._design.size * len(self._design.seeds) * len(arms)
        done = runs - sum(len(work.arms) for work in self._todo(arms, samples=False))
        progress.runs, progress.done, worked = progress.runs + runs, progress.done + done, done > 0
        self._on_progress(progress)
        async with contextlib.aclosing(each(self._todo(arms, self._on_ray))) as results:
            async for work, outcomes in results:
                self._record(work, outcomes)
                failed = [outcomes[name] for name in needing & outcomes.keys() if outcomes[name]["state"] == "error"]
                if len(failed) < len(needing & outcomes.keys()):
                    streak, worked = 0, True
                elif failed:
                    # A problem that has failed before says nothing new, and must not bar the way to the others.
                    streak, last = streak + ((work.problem.row, work.seed) not in self._retried), failed[0]
                if streak >= FAILURES_IN_A_ROW:
                    break
        worked = worked and (done == 0 or Totals(self._folder).any_worked(needing))
        if streak >= FAILURES_IN_A_ROW or (last and not worked):
            which = f"{streak} problems in a row" if streak >= FAILURES_IN_A_ROW else "Every problem"
            kind = InputError if last["bad_input"] else ModelError
            raise kind(f"{which} failed. The last: {last['error']} The same command goes on from here.")

    def _todo(self, arms: Sequence[Arm], samples: bool) -> Iterator[Work]:
        for problem, outcomes in self._folder.problems():
            for seed in self._design.seeds:
                if self.stopped != "finished":
                    return
                states = {arm.name: outcomes.get((arm.name, seed), {}).get("state") for arm in arms}
                if "error" in states.values():
                    self._retried.add((problem.row, seed))
                if missing := [arm for arm in arms if states[arm.name] != "done"]:
                    runs = [each["run"] for (_, at), each in outcomes.items() if samples and at == seed and each["run"]]
                    bought = [one for run in runs if self._store for one in self._store.replies(run)]
                    earlier = {name: outcomes.get((name, seed), {}) for name in self._design.baselines}
                    baselines = {name: each if each.get("state") == "done" else None for name, each in earlier.items()}
                    yield Work(problem, seed, missing, bought, baselines)

    def _record(self, work: Work, outcomes: dict[str, Record]) -> None:
        for name, outcome in outcomes.items():
            if (packed := outcome.pop("packed", None)) and self._store:
                outcome["run"] = transfer.unpack(self._store, packed)
            if outcome["state"] == "unfinished":
                self.stopped = "cap"
            elif outcome["state"] == "error" and self._progress.errors < 3:
                log.warning("Row %d failed under %s, and counts as wrong: %s", work.problem.row, name, outcome["error"])
            self._progress.done += outcome["state"] != "unfinished"
            self._progress.errors += outcome["state"] == "error"
        self._folder.add(work.problem.row, work.seed, outcomes)
        self._forecast([outcome for outcome in outcomes.values() if outcome["state"] == "done"])
        self._on_progress(self._progress)

    def _forecast(self, done: Sequence[Record]) -> None:
        seen = self._seen
        for outcome in done:
            seen.update(runs=1, tokens=outcome["tokens"], picodollars=round((outcome["usd"] or 0) * PICO))
        if seen["runs"] >= FORECAST_AFTER * len(self._design.arms):
            scale = self._progress.runs / seen["runs"]
            self._progress.likely = round(seen["tokens"] * scale), seen["picodollars"] * scale / PICO

    def _matching_arm(self) -> Arm | None:
        """A longer vote, if a method spent more tokens than self-consistency did. Its first chains are in the store."""
        if not any(registry.traits(each["settings"]["method"]).votes for each in self._design.described.values()):
            return None
        if not (noted := self._folder.noted("match")):
            totals = Totals(self._folder)
            if not (chains := totals.chains_to_match()) or not totals.voter:
                return None
            noted = {"like": totals.voter, "chains": min(math.ceil(chains), MOST_CHAINS)}
            noted["name"] = f"{registry.VOTE} matched, {noted['chains']} chains"
            self._folder.note("match", noted)
        like = next(arm for arm in self._design.arms if arm.name == noted["like"])
        unbounded = {f"budget_{unit}": None for unit in vars(Budget())}
        return Arm(noted["name"], like.options | unbounded | {"samples": noted["chains"]})
