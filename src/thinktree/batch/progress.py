"""What a batch has finished and spent, in a file beside its output, so that the same command goes on from there."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError, StoreError
from thinktree.core.records import Record

FORMAT = 1


class ProgressFile:
    """Open in one process at a time. It holds JSON values by name."""

    def __init__(self, out: Path) -> None:
        self._path = out.with_name(f".{out.name}.progress")
        self.is_new = not self._path.exists()
        with self._translated():
            self._db = sqlite3.connect(self._path, timeout=0.2, isolation_level=None, check_same_thread=False)
            for setting in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
                self._db.execute(f"PRAGMA {setting}")
            self._db.execute("CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        if (found := self.get("format", FORMAT)) > FORMAT:
            raise InputError(
                f"{self._path} is of a newer thinktree (format {found}). Upgrade, or choose another --out."
            )
        self.put("format", FORMAT)

    def get(self, name: str, default: Any = None) -> Any:
        with self._translated():
            row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def put(self, name: str, value: Record | list[int] | int) -> None:
        with self._translated():
            self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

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
