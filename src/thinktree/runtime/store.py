"""The SQLite file that holds every sample bought and every run's tree."""

import contextlib
import json
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError, StoreError
from thinktree.core.records import Record
from thinktree.runtime import processes

APPLICATION_ID = 0x74747265  # "ttre": tells our files from other people's databases
LOCK_SECONDS = 10

# A store's version is the number of these that it has had. Add to the list; never edit a released one.
MIGRATIONS = (
    """
    CREATE TABLE runs (id TEXT PRIMARY KEY, started REAL NOT NULL, setup TEXT NOT NULL, summary TEXT NOT NULL);
    CREATE INDEX runs_by_start ON runs (started);
    CREATE TABLE records (
        run TEXT NOT NULL, kind TEXT NOT NULL, place INTEGER NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (run, kind, place));
    CREATE TABLE replies (
        key TEXT NOT NULL, first INTEGER NOT NULL, count INTEGER NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (key, first));
    CREATE TABLE uses (run TEXT NOT NULL, key TEXT NOT NULL, PRIMARY KEY (run, key)) WITHOUT ROWID;
    CREATE INDEX uses_by_key ON uses (key)
    """,
)

_REMEDIES = {
    "BUSY": "Another program has locked it: close that program, or name another store with --store.",
    "READONLY": "Make it writable, or name another store with --store.",
    "FULL": "Free some disk space, or name a store on another disk with --store.",
    "IOERR": "Check that its disk works and has room, or name another store with --store.",
    "CANTOPEN": "Check its path and permissions, or name another store with --store.",
}
_DAMAGED = "It is damaged or is not a thinktree store: move it aside, or name another store with --store."


class Store:
    """Safe to share between threads, and the file between processes."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self._lock = threading.RLock()
        with self._translated():
            if create:
                path.parent.mkdir(parents=True, exist_ok=True)
                with contextlib.suppress(FileExistsError):
                    path.touch(mode=0o600, exist_ok=False)  # it holds the user's prompts
            elif not path.exists():
                raise StoreError(f"There is no store at {path}. Run 'thinktree solve' first, or name one with --store.")
            self._db = sqlite3.connect(path, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False)
            try:
                self._migrate()
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def reply(self, key: str, index: int) -> tuple[int, Record] | None:
        """The stored reply that holds sample `index`, and the index of its first sample."""
        sql = "SELECT first, body FROM replies WHERE key = ? AND first <= ? AND first + count > ? ORDER BY first DESC"
        with self._transaction() as db:
            row = db.execute(sql, (key, index, index)).fetchone()
            return row and (row[0], json.loads(row[1]))

    def replies(self, run: str) -> list[tuple[str, int, Record]]:
        """All that a run used: each reply with its key and the index of its first sample."""
        with self._transaction() as db:
            rows = db.execute("SELECT key, first, body FROM replies JOIN uses USING (key) WHERE run = ?", (run,))
            return [(key, first, json.loads(body)) for key, first, body in rows]

    def add_reply(self, run: str, key: str, first: int, reply: Record) -> None:
        row = (key, first, len(reply["samples"]), json.dumps(reply))
        with self._transaction("IMMEDIATE") as db:
            db.execute("INSERT OR IGNORE INTO replies VALUES (?, ?, ?, ?)", row)
            db.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", (run, key))

    def begin(self, run: str, setup: Record, summary: Record, *, resumed: bool) -> bool:
        """Start a run's record; a resumed run rebuilds its tree. False if a new run's id is taken."""
        row = (run, time.time(), json.dumps(setup), _signed(summary))
        with self._transaction("IMMEDIATE") as db:
            if not db.execute(
                f"INSERT OR {'REPLACE' if resumed else 'IGNORE'} INTO runs VALUES (?, ?, ?, ?)", row
            ).rowcount:
                return False
            db.execute("DELETE FROM records WHERE run = ?", (run,))
            return True

    def update(self, run: str, summary: Record, records: Mapping[str, Mapping[int, Record]]) -> None:
        """Write a run's summary, and its new or changed nodes, calls and events."""
        rows = [(run, kind, at, json.dumps(body)) for kind, bodies in records.items() for at, body in bodies.items()]
        with self._transaction("IMMEDIATE") as db:
            if db.execute("UPDATE runs SET summary = ? WHERE id = ?", (_signed(summary), run)).rowcount:
                db.executemany("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", rows)
                keys = [(run, call["key"]) for call in records["calls"].values()]
                db.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?)", keys)

    def runs(self, limit: int = -1) -> list[Record]:
        """Summaries, the latest first, each with its time as `started`."""
        with self._transaction() as db:
            rows = db.execute("SELECT started, summary FROM runs ORDER BY started DESC LIMIT ?", (limit,))
            return [_summary(summary) | {"started": started} for started, summary in rows]

    def find(self, run: str) -> str:
        """The id of the run that `run` names: an id, or 'last'."""
        sql = "SELECT id FROM runs ORDER BY started DESC" if run == "last" else "SELECT id FROM runs WHERE id = ?"
        with self._transaction() as db:
            row = db.execute(sql, () if run == "last" else (run.lower().encode(errors="replace").decode(),)).fetchone()
        if row is None:
            raise InputError(f"There is no run {run!r} in {self.path}. 'thinktree runs' lists them.")
        return str(row[0])

    def setup(self, run: str) -> Record:
        with self._transaction() as db:
            return dict(json.loads(db.execute("SELECT setup FROM runs WHERE id = ?", (self.find(run),)).fetchone()[0]))

    def summary(self, run: str) -> Record:
        with self._transaction() as db:
            return _summary(db.execute("SELECT summary FROM runs WHERE id = ?", (self.find(run),)).fetchone()[0])

    def record(self, run: str) -> Record:
        """A run's summary with its whole `tree`."""
        tree: dict[str, list[Record]] = {"nodes": [], "calls": [], "events": []}
        with self._transaction() as db:
            run = self.find(run)
            for kind, body in db.execute("SELECT kind, body FROM records WHERE run = ? ORDER BY kind, place", (run,)):
                tree[kind].append(json.loads(body))
            return self.summary(run) | {"tree": tree}

    def delete(self, runs: Sequence[str]) -> None:
        """Delete runs, and the samples that no other run used."""
        with self._transaction("IMMEDIATE") as db:
            db.execute("PRAGMA secure_delete = ON")
            for table, column in (("runs", "id"), ("records", "run"), ("uses", "run")):
                db.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(run,) for run in runs])
            db.execute("DELETE FROM replies WHERE key NOT IN (SELECT key FROM uses)")

    def _migrate(self) -> None:
        if self._version() < len(MIGRATIONS):
            self._enter_wal()
            with self._transaction("IMMEDIATE") as db:
                for migration in MIGRATIONS[self._version() :]:  # read again: another process may have got here first
                    for statement in migration.split(";"):
                        db.execute(statement)
                db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        self._db.execute("PRAGMA synchronous = NORMAL")  # under WAL, a commit still outlives a killed process

    def _version(self) -> int:
        sql = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        application, version, tables = self._db.execute(sql).fetchone()
        if application != APPLICATION_ID and tables:
            raise StoreError(f"{self.path} is another program's database. Name another store with --store.")
        if version > len(MIGRATIONS):
            raise StoreError(
                f"{self.path} was written by a newer thinktree (store version {version}; this one reads up to "
                f"{len(MIGRATIONS)}). Upgrade thinktree, or name another store with --store."
            )
        return int(version)

    def _enter_wal(self) -> None:
        # SQLite does not wait for this lock, which processes that create one store together compete for.
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if "BUSY" not in error.sqlite_errorname or time.monotonic() > deadline:
                    raise
                time.sleep(0.02)

    @contextlib.contextmanager
    def _transaction(self, mode: str = "DEFERRED") -> Iterator[Any]:
        with self._lock, self._translated():
            if self._db.in_transaction:
                yield self._db
                return
            self._db.execute(f"BEGIN {mode}")
            with self._db:
                yield self._db

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, json.JSONDecodeError) as error:
            name = "CANTOPEN" if isinstance(error, OSError) else getattr(error, "sqlite_errorname", "")
            remedy = next((text for code, text in _REMEDIES.items() if code in name), _DAMAGED)
            raise StoreError(f"Cannot use the store {self.path} ({error}). {remedy}") from None


def _signed(summary: Record) -> str:
    """A run that is under way names its process, so that a reader can tell if that was killed."""
    return json.dumps(summary | {"process": processes.own()} if summary["stopped"] == "running" else summary)


def _summary(text: str) -> Record:
    summary: Record = json.loads(text)
    if (process := summary.pop("process", None)) and processes.has_ended(*process):
        summary |= {"stopped": "interrupted", "reason": "Its process was killed.", "path": []}
    return summary
