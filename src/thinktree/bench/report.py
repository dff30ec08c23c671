"""Writes a folder's report: JSON, CSV, HTML, the trees' pages and, for writing, the pairs to judge."""

import contextlib
import csv
import itertools
import json
import logging
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from thinktree.bench.folder import Folder
from thinktree.bench.pages import report_page
from thinktree.bench.pairs import write_pairs
from thinktree.bench.summary import COSTS, Totals
from thinktree.bench.tables import as_text
from thinktree.config import registry
from thinktree.core.errors import InputError, StoreError
from thinktree.core.records import Record
from thinktree.data.tables import csv_cell
from thinktree.runtime.store import Store
from thinktree.viewer import to_html

log = logging.getLogger("thinktree")

TREES = 300  # pages, of about 70 kB each
LISTED = 2000  # runs on the report's page

_RUN = (
    "state",
    "correct",
    "any",
    "cause",
    "step",
    "tie",
    "error",
    "answer",
    "status",
    "stopped",
    *COSTS,
    "run",
    "agreement",
)
_FIGURES = ("accuracy", "any_of_b", "pass_at_k", "vote_alone", "vs_cot", "vs_voting", *COSTS)


@dataclass(frozen=True)
class Report:
    """`summary` is what report.json holds. Printing a report gives its tables."""

    folder: Path
    summary: Record = field(repr=False)

    @property
    def arms(self) -> dict[str, Record]:
        return {arm["name"]: arm for arm in self.summary["arms"]}

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"]["sentence"])

    def runs(self) -> Iterator[Record]:
        """One record for each run, as in runs.csv."""
        with contextlib.closing(Folder(self.folder)) as folder:
            yield from _runs(folder)

    def __str__(self) -> str:
        return as_text(self.summary)


def publish(folder: Folder, trees: int) -> Report:
    summary, path = Totals(folder).summary(), folder.path
    measures = list(dict.fromkeys(name for arm in summary["arms"] for name in arm["measures"]))
    try:
        (path / "report.json").write_text(json.dumps(summary, indent=2), encoding="utf-8")
        _write_csv(path / "summary.csv", (_flat(arm, measures) for arm in summary["arms"]))
        controls = {arm["name"] for arm in summary["arms"] if arm["role"] == "control"}
        kinds: list[list[Record]] = [[], [], []]  # failures first: they are what a reader opens
        for run in _runs(folder):
            if (
                run["state"] != "unfinished"
                and len(kind := kinds[2 if run["arm"] in controls else run["correct"]]) < LISTED
            ):
                kind.append(run)
        listed = list(itertools.chain(*kinds))
        pages = _write_trees(folder, [run for run in listed if run["run"]][: max(trees, 0)])
        for run in listed:
            run["tree"] = pages.get(run["run"])
        _write_csv(path / "runs.csv", (_spread(run, measures, pages) for run in _runs(folder)))
        has_pairs = registry.task_class(summary["task"]).rated_for_coherence and write_pairs(folder, summary)
        page = report_page(summary, listed[:LISTED], _footer(folder), has_pairs)
        (path / "report.html").write_text(page, encoding="utf-8")
    except OSError as error:
        raise StoreError(
            f"Cannot write {error.filename or path}: {error.strerror}. The results are safe: close the file or make "
            f"room, then run 'thinktree bench --out {path}'."
        ) from None
    return Report(path, summary)


def _runs(folder: Folder) -> Iterator[Record]:
    for problem, outcomes in folder.problems():
        for (arm, seed), outcome in outcomes.items():
            what = {"row": problem.row, "problem": problem.text, "target": problem.target, "arm": arm, "seed": seed}
            run = what | {name: outcome.get(name) for name in _RUN} | {"measures": outcome.get("measures", {})}
            yield run | ({"correct": None} if outcome["state"] == "unfinished" else {})


def _footer(folder: Folder) -> str:
    if not folder.store:
        return "Failures come first, and runs.csv has every run. The store was off, so no tree was kept."
    return (
        "Failures come first, and runs.csv has every run. To see a tree that has no link: "
        f"thinktree view RUN --store {shlex.quote(str(folder.store.resolve()))}"
    )


def _write_trees(folder: Folder, runs: list[Record]) -> dict[str, str]:
    graded = {run["run"]: {"target": run["target"], "correct": run["correct"]} for run in runs}
    pages = {run: f"trees/{run}.html" for run in graded if run.isalnum()}
    if (missing := [run for run in pages if not (folder.path / pages[run]).exists()]) and folder.store:
        (folder.path / "trees").mkdir(exist_ok=True)
        try:
            with contextlib.closing(Store(folder.store, create=False)) as store:
                for run in missing:
                    with contextlib.suppress(InputError):  # it was deleted
                        page = to_html(store.record(run) | {"graded": graded[run]})
                        (folder.path / pages[run]).write_text(page, encoding="utf-8", errors="replace")
        except StoreError as error:
            log.warning("The report links to no new trees. %s", error)
    return {run: page for run, page in pages.items() if (folder.path / page).exists()}


def _spread(run: Record, measures: list[str], pages: dict[str, str]) -> Record:
    values = run.pop("measures")
    return run | {"tree": pages.get(run["run"])} | {name: values.get(name) for name in measures if name not in run}


def _flat(arm: Record, measures: list[str]) -> Record:
    row: Record = {name: arm[name] for name in ("name", "role", "runs")}
    figures = {name: arm[name] for name in _FIGURES} | {name: arm["measures"].get(name) for name in measures}
    for name, figure in figures.items():
        for part, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
            row[name + suffix] = figure and figure[part]
    judge = {f"judge_{name}": arm["judge"] and arm["judge"][name] for name in ("auc", "calibration_error", "seconds")}
    return (
        row | Record(arm["failures"]) | {name: arm[name] for name in ("pruned_on_a_tie", "illegal", "repeated")} | judge
    )


def _write_csv(path: Path, rows: Iterable[Record]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # the mark tells Excel that it is UTF-8
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for place, row in enumerate(rows):
            writer.writerows([map(_cell, row), map(_cell, row.values())][place > 0 :])


def _cell(value: Any) -> Any:
    return int(value) if isinstance(value, bool) else csv_cell(value)
