"""Replaces the output of a batch only where nothing is lost by it."""

import contextlib
import csv
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from thinktree.batch.progress import ProgressFile
from thinktree.batch.rows import Cells
from thinktree.core.errors import InputError, StoreError
from thinktree.core.text import count
from thinktree.data.overwriting import overwrite
from thinktree.runtime.sampler import digest

_REMEDY = "Choose another --out, or give --overwrite to replace it."


class Line(NamedTuple):
    """What is remembered of a row of the output. It is known again by its cells or by its run."""

    cells: str  # a digest
    run: str
    answered: bool
    finished: bool


def cells_digest(cells: Cells) -> str:
    return digest(ascii(list(cells.values())))


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def not_ours(path: Path) -> InputError:
    return InputError(f"{path} exists, and there is no record that this batch wrote it. {_REMEDY}")


class Output:
    def __init__(self, path: Path, mark: str, progress: ProgressFile, overwrite: bool) -> None:
        """`mark` is between the cells of a CSV file."""
        self._path, self._progress = path, progress
        self._mark = {".csv": mark, ".tsv": "\t"}.get(path.suffix.lower())
        self._found = self._fingerprints(path)
        self._guarded = bool(self._found) and not overwrite
        self._lines: list[Line] = []  # of the file that is there

    def claim(self, released_lines: Callable[[], list[Line] | None]) -> None:
        """Refuse a file that is not as this batch left it."""
        if not self._guarded:
            return
        written = self._progress.get("written")
        if written is None and not self._progress.starting("identities "):
            raise not_ours(self._path)
        if written is None:
            lines = released_lines()
        elif self._found & {*written}:
            lines = [Line(*line) for line in self._progress.get("lines", [])]
        else:
            lines = None
        if lines is None:
            raise InputError(f"{self._path} has been changed since this batch wrote it. {_REMEDY}")
        self._lines = lines

    def check_rows(self, lines: Sequence[Line]) -> None:
        """Refuse to drop answered rows that the input no longer has. A few may have been corrected where they stand."""
        old, new = _names(self._lines), _names(lines)
        pairs = list(zip(self._lines, lines, strict=False))
        in_place = sum(bool(_names([before]) & _names([after])) for before, after in pairs)
        corrected = set()
        if 2 * in_place >= len(self._lines):
            corrected = {before for before, after in pairs if not _among(after, old)}
        gone = [line for line in self._lines if line.answered and not _among(line, new) and line not in corrected]
        if gone:
            raise InputError(f"{self._path} has answers to {count(len(gone), 'row')} that the input lacks. {_REMEDY}")

    def replace(self, write: Callable[[Path], None], lines: Sequence[Line]) -> None:
        """All at once, or not at all. `write` makes the new file at the path that it is given."""
        waiting = _names([line for line in lines if not line.finished])
        lost = sum(line.answered and _among(line, waiting) for line in self._lines)
        if lost:
            raise InputError(
                f"{self._path} is left as it was: it has answers from other options to {count(lost, 'row')} that "
                "these options have not finished. The new answers are kept. Run this again to finish, with a larger "
                "total if that stopped it, or give --overwrite."
            )
        real = self._path.resolve()
        try:
            with tempfile.TemporaryDirectory(prefix=".draft-", dir=real.parent) as folder:  # which only we can read
                draft = Path(folder, self._path.name)
                self._write_draft(write, draft)
                new = self._fingerprints(draft)
                self._refuse_late_edit()
                if self._guarded:  # a kill may leave either file
                    self._progress.put("written", sorted(self._found | new))
                else:
                    self._progress.put("written", sorted(new))
                _move(draft, real)
        except OSError as error:
            raise StoreError(
                f"Cannot write {self._path}: {error.strerror}. "
                "The answers are safe: close it or make room, and run this again."
            ) from None
        self._progress.put("written", sorted(new))
        self._progress.put("lines", list(lines))

    def _write_draft(self, write: Callable[[Path], None], draft: Path) -> None:
        try:
            write(draft)
        except (InputError, StoreError) as error:
            raise type(error)(str(error).replace(str(draft), str(self._path))) from None

    def _refuse_late_edit(self) -> None:
        """--overwrite speaks of the file that was there at the start."""
        now = self._fingerprints(self._path)
        if now and not now & self._found:
            raise InputError(
                f"{self._path} was changed while the batch ran, so it is left as it is. The answers are kept: "
                "move that file away or give --overwrite, and the same command writes them."
            )

    def _fingerprints(self, path: Path) -> set[str]:
        """Of its bytes, and of a CSV file's cells, which stay the same when it is only saved again."""
        if not has_content(path):
            return set()
        try:
            with path.open("rb") as file:
                found = {hashlib.file_digest(file, "sha256").hexdigest()}
            if self._mark:
                with contextlib.suppress(csv.Error):
                    found.add(_csv_digest(path, self._mark))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}. Choose another --out.") from None
        return found


def _csv_digest(path: Path, mark: str) -> str:
    cells = hashlib.sha256()
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        for row in filter(any, csv.reader(file, delimiter=mark)):
            plain = [re.sub(r"\A([01])\.0\Z", r"\1", cell) for cell in row]  # a spreadsheet saves 1.0 as 1
            cells.update(ascii(plain).encode())
    return cells.hexdigest()


def _names(lines: Sequence[Line]) -> set[str]:
    return {line.cells for line in lines} | {line.run for line in lines}


def _among(line: Line, names: set[str]) -> bool:
    return line.cells in names or line.run in names


def _move(draft: Path, path: Path) -> None:
    """The file keeps its mode, owner and links. Where a new one cannot have them, it is written in place."""
    if path.exists() and not _made_like(draft, path):
        overwrite({path: draft.read_bytes()})
    else:
        draft.replace(path)


def _made_like(draft: Path, path: Path) -> bool:
    old, new = path.stat(), draft.stat()
    if old.st_nlink > 1:
        return False
    try:
        if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(path, draft)
    except OSError:
        return False
    os.utime(draft)
    return True
