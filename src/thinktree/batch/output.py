"""Replaces the output of a batch only where nothing is lost by it."""

import contextlib
import csv
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from thinktree.batch.lines import Line, LineTable
from thinktree.batch.progress import ProgressFile
from thinktree.core.errors import InputError, StoreError
from thinktree.core.text import count
from thinktree.data.overwriting import overwrite

_REMEDY = "Choose another --out, or give --overwrite to replace it."


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def not_ours(path: Path) -> InputError:
    return InputError(f"{path} exists, and there is no record that this batch wrote it. {_REMEDY}")


def changed(path: Path) -> InputError:
    return InputError(f"{path} has been changed since this batch wrote it. {_REMEDY}")


class Output:
    def __init__(self, path: Path, mark: str, progress: ProgressFile, overwrite: bool) -> None:
        """`mark` is between the cells of a CSV file."""
        self._path, self._progress = path, progress
        self._mark = {".csv": mark, ".tsv": "\t"}.get(path.suffix.lower())
        self._found = self._fingerprints(path)
        self._guarded = bool(self._found) and not overwrite
        self._written = LineTable(progress, "written_lines", kept=True)
        self._old = LineTable(progress, "old_lines")  # of the file that is there, if it is guarded

    def claim(self, released_lines: Iterable[Line]) -> None:
        """Refuse a file that is not as this batch left it. `released_lines` is read only for one of format 1."""
        if not self._guarded:
            return
        written = self._progress.get("written")
        if written is None and not self._progress.starting("identities "):
            raise not_ours(self._path)
        if written is None:
            self._old.replace(released_lines)
        elif self._found & {*written}:
            self._old.replace(self._written)
        else:
            raise changed(self._path)

    def check_rows(self, lines: Iterable[Line]) -> None:
        """Refuse to drop answered rows that the input no longer has. A few may have been corrected where they stand."""
        if not self._old:
            return
        old = self._old
        new = self._scratch("new_lines", lines)
        corrected = self._scratch("corrected_lines", ())
        in_place = sum(before.matches(after) for before, after in zip(old, new, strict=False))
        if 2 * in_place >= len(old):
            corrected.replace(before for before, after in zip(old, new, strict=False) if not old.has_match(after))
        gone = sum(1 for line in old if line.answered and not new.has_match(line) and not corrected.has_same(line))
        if gone:
            raise InputError(f"{self._path} has answers to {count(gone, 'row')} that the input lacks. {_REMEDY}")

    def replace(self, write: Callable[[Path], None], lines: Iterable[Line]) -> None:
        """All at once, or not at all. `write` makes the new file at the path that it is given."""
        new_lines = self._scratch("new_lines", lines)
        waiting = self._scratch("waiting_lines", (line for line in new_lines if not line.finished))
        lost = sum(1 for line in self._old if line.answered and waiting.has_match(line))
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
        self._written.replace(new_lines)

    def _scratch(self, name: str, lines: Iterable[Line]) -> LineTable:
        table = LineTable(self._progress, name)
        table.replace(lines)
        return table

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
