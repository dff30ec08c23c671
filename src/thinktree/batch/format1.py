"""A progress file of format 1 has no fingerprint of its output, so that is compared cell by cell."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from thinktree.batch.output import Line, cells_digest
from thinktree.batch.progress import ProgressFile
from thinktree.batch.rows import Cells, Rows, Template
from thinktree.core.errors import InputError
from thinktree.data import as_text

_ADDED = ["answer", "status", "agreement", "run"]


def released_lines(out: Path, rows: Iterable[Cells], progress: ProgressFile) -> list[Line] | None:
    """None if the output holds anything but the input's cells and the kept answers."""
    try:
        written = list(Rows(out, Template("{status}{agreement}{run}"), None))
    except InputError:
        return None
    lines = []
    for row, cells in zip(written, rows, strict=False):
        if list(row)[-4:] != _ADDED:
            return None
        kept = progress.get(str(row["run"]), {})
        if row["status"] in ("unfinished", "error"):  # it may have been answered since
            kept = {"status": row["status"], "agreement": row["agreement"], "run": row["run"]}
        values = list(row.values())
        if _plain(values[-4:]) != _plain(map(kept.get, _ADDED)):
            return None
        if sorted(_plain(values[:-4])) != sorted(_plain(cells.values())):  # JSON objects have no one order
            return None
        lines.append(Line(cells_digest(cells), str(row["run"]), row["status"] in ("answered", "solved"), True))
    return lines if written and len(lines) == len(written) else None


def _plain(values: Iterable[Any]) -> list[str]:
    """Without what the way through a file adds or drops."""
    texts = [f"{value:.12g}" if isinstance(value, float) else as_text(value) for value in values if value is not None]
    return [_spelled_alike(text.strip().lstrip("'").strip()) for text in texts if text.strip()]


def _spelled_alike(text: str) -> str:
    if text in ("True", "False"):
        return text.lower()
    try:
        return f"{float(text):.12g}" if "." in text else text
    except ValueError:
        return text
