"""What a batch has finished and spent, in a file beside its output, so that the same command goes on from there."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError, StoreError, ThinktreeError
from thinktree.core.records import Record
from thinktree.runtime.budget import FREE

FORMAT = 2


def progress_path(out: Path) -> Path:
    """Beside the file itself, so that every symbolic link to an output finds the same one."""
    real = out.resolve()
    return real.with_name(f".{real.name}.progress")


class ProgressFile:
    """Open in one process at a time. It holds JSON values by name, and the tables of `LineTable`."""

    def __init__(self, out: Path) -> None:
        self._path = progress_path(out)
        with contextlib.suppress(OSError):  # it holds the answers, so it is as private as the output
            mode = out.stat().st_mode & 0o666 | 0o600
            if not self._path.exists():
                self._path.touch(mode)
            self._path.chmod(mode)
        with self._translated():
            self._db = sqlite3.connect(self._path, timeout=0.2, isolation_level=None, check_same_thread=False)
        try:
            self._open()
        except ThinktreeError:
            self.close()  # or its lock would last as long as the traceback
            raise

    def _open(self) -> None:
        with self._translated():
            for setting in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
                self._db.execute(f"PRAGMA {setting}")
            self._db.execute("CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        found = self.get("format", FORMAT)
        if found > FORMAT:
            raise InputError(
                f"{self._path} is of a newer thinktree (format {found}). Upgrade, or choose another --out."
            )
        self.put("format", found)  # a write takes the lock

    def upgrade(self) -> None:
        """Format 1 kept a sum for each set of options. Its rows are kept as they are."""
        if self.get("spent") is None:
            sums = [FREE, *self.starting("spent ")]
            tokens, picodollars, requests = (sum(unit) for unit in zip(*sums, strict=True))
            free = all(name.startswith("local:") for each in self.starting("identities ") for name in each.values())
            unpriced = 0 if picodollars or free else tokens
            self.put("spent", [tokens, picodollars, requests, unpriced])
        self.put("format", FORMAT)

    def starting(self, prefix: str) -> list[Any]:
        """The values whose names start so."""
        with self._translated():
            rows = self._db.execute("SELECT value FROM notes WHERE name GLOB ?", (f"{prefix}*",)).fetchall()
        return [json.loads(value) for (value,) in rows]

    def get(self, name: str, default: Any = None) -> Any:
        with self._translated():
            row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def put(self, name: str, value: Record | list[Any] | int) -> None:
        with self._translated():
            self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def execute(self, sql: str, values: Sequence[Any] = ()) -> None:
        with self._translated():
            self._db.execute(sql, values)

    def select(self, sql: str, values: Sequence[Any] = ()) -> Iterator[Any]:
        """The rows, read as they are asked for."""
        with self._translated():
            yield from iter(self._db.execute(sql, values).fetchone, None)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        with self._translated(), self._db:
            self._db.execute("BEGIN")
            yield

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if "BUSY" in getattr(error, "sqlite_errorname", ""):
                raise StoreError("Another batch is writing this file. Wait for it, or choose another --out.") from None
            raise StoreError(f"Cannot use {self._path} ({error}). Delete it, or choose another --out.") from None
