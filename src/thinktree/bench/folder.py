"""A bench's folder. bench.json holds the settings, and bench.db the problems, the outcomes and what has been spent."""

import contextlib
import itertools
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from thinktree.bench.problems import Problem
from thinktree.config.migrations import FORMER_DEFAULTS
from thinktree.config.models import former_sizes
from thinktree.core.errors import InputError, StoreError
from thinktree.core.records import Record
from thinktree.core.text import clip

FORMAT = 1  # of both files, and of an outcome
PAGE = 500  # problems read at a time

_SCHEMA = """
CREATE TABLE IF NOT EXISTS problems (row INTEGER PRIMARY KEY, text TEXT NOT NULL, target TEXT);
CREATE TABLE IF NOT EXISTS outcomes (
    row INTEGER NOT NULL, seed TEXT NOT NULL, arm TEXT NOT NULL, body TEXT NOT NULL, PRIMARY KEY (row, seed, arm));
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)
"""

Outcomes = dict[tuple[str, int], Record]  # of one problem, by arm and seed


class Folder:
    """Open in one process at a time, so that no two spend from one cap."""

    def __init__(self, path: Path, manifest: Record | None = None) -> None:
        """Opens the folder. With a manifest, makes it if need be, and refuses one made for other settings."""
        self.path = path
        with self._translated():
            self.manifest = self._manifest(manifest)
            self._db = sqlite3.connect(path / "bench.db", timeout=0.2, check_same_thread=False)
            try:
                self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = NORMAL")
                self._db.executescript(f"BEGIN EXCLUSIVE; {_SCHEMA}; COMMIT")
            except BaseException:
                self._db.close()
                raise

    def close(self) -> None:
        self._db.close()

    def _manifest(self, wanted: Record | None) -> Record:
        file = self.path / "bench.json"
        if not file.exists():
            if wanted is None:
                raise InputError(f"{self.path} holds no bench. Start one with --data.")
            if self.path.exists() and any(self.path.glob("bench.db")) | any(self.path.glob("report.*")):
                raise InputError(f"{self.path} has files that a bench would overwrite. Choose another --out.")
            self.path.mkdir(parents=True, exist_ok=True)
            draft = file.with_suffix(".tmp")
            draft.write_text(json.dumps({"format": FORMAT} | wanted, indent=2), encoding="utf-8")
            draft.replace(file)
        found: Record = json.loads(file.read_text(encoding="utf-8"))
        if not isinstance(found, dict) or not isinstance(found.get("format"), int) or "settings" not in found:
            raise ValueError("bench.json is not a bench's")
        if found["format"] > FORMAT:
            raise InputError(
                f"{self.path} was written by a newer thinktree (bench format {found['format']}; this one reads up to "
                f"{FORMAT}). Upgrade thinktree, or choose another --out."
            )
        for arm in found["settings"]["arms"].values():
            arm["settings"] |= _former(found)
        if wanted and (changes := list(_changes(found["settings"], json.loads(json.dumps(wanted["settings"]))))):
            raise InputError(
                f"{self.path} holds a bench with other settings: {'; '.join(changes[:3])}. Choose another --out. "
                f"With --store {found['store'] and self.path / found['store']} it reuses the samples already bought."
            )
        return found

    def fill(self, problems: Iterable[Problem]) -> None:
        with self._translated(), self._db:
            if not self._db.execute("SELECT 1 FROM problems LIMIT 1").fetchone():
                self._db.executemany("INSERT INTO problems VALUES (?, ?, ?)", problems)

    def problems(self) -> Iterator[tuple[Problem, Outcomes]]:
        """Each problem with its outcomes so far. They are read a page at a time, so it is safe to `add` meanwhile."""
        last = 0
        while True:
            with self._translated():
                sql = "SELECT * FROM problems WHERE row > ? ORDER BY row LIMIT ?"
                if not (page := self._db.execute(sql, (last, PAGE)).fetchall()):
                    return
            for problem in itertools.starmap(Problem, page):
                with self._translated():
                    rows = self._db.execute("SELECT arm, seed, body FROM outcomes WHERE row = ?", (problem.row,))
                    outcomes = {(arm, int(seed)): json.loads(body) for arm, seed, body in rows}
                yield problem, outcomes
            last = page[-1][0]

    def add(self, row: int, seed: int, outcomes: Mapping[str, Record]) -> None:
        rows = [(row, str(seed), arm, json.dumps(outcome)) for arm, outcome in outcomes.items()]
        with self._translated(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO outcomes VALUES (?, ?, ?, ?)", rows)

    def note(self, name: str, value: Any) -> None:
        with self._translated(), self._db:
            self._db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def noted(self, name: str, default: Any = None) -> Any:
        with self._translated():
            row = self._db.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
            return json.loads(row[0]) if row else default

    @property
    def store(self) -> Path | None:
        """Where the runs' trees are. A store inside the folder moves with it."""
        name = self.noted("store", self.manifest["store"])
        return self.path / str(name) if name else None

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (sqlite3.Error, OSError, ValueError) as error:
            if "BUSY" in getattr(error, "sqlite_errorname", ""):
                raise StoreError(f"Another bench is using {self.path}. Wait for it, or choose another --out.") from None
            raise StoreError(f"Cannot use the bench folder {self.path} ({error}). Choose another --out.") from None


def _changes(old: Any, new: Any, name: str = "") -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict) and (name != "arms" or old.keys() == new.keys()):
        for key in old | new:
            yield from _changes(old.get(key), new.get(key), f"{name} {key}".strip())
    elif old != new:
        was, now = (clip(json.dumps(list(each) if isinstance(each, dict) else each), 120) for each in (old, new))
        yield f"{name} was {was}, and is now {now}"


def former_defaults(path: Path) -> Record:
    """For a bench that an earlier version began: the options under which it goes on as it was."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        manifest = json.loads((path / "bench.json").read_bytes())
        return _former(manifest) | _former_proposer(manifest["settings"])
    return {}


def began_earlier(path: Path) -> bool:
    """Whether a bench began there under a version that stored no size classes, and read some options otherwise."""
    with contextlib.suppress(OSError, ValueError, TypeError):
        return "sizes" not in json.loads((path / "bench.json").read_bytes())
    return False


def stored_sizes(path: Path) -> dict[str, str]:
    """The size classes of its models, if a bench has begun there."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        manifest = json.loads((path / "bench.json").read_bytes())
        return dict(manifest.get("sizes") or former_sizes(manifest["identities"]))
    return {}


def _former_proposer(settings: Record) -> Record:
    """Crosswords used to be proposed in lists on every server."""
    arms = [arm["settings"] for arm in settings["arms"].values()]
    proposers = {arm.get("proposer") for arm in arms}
    listed = "list" in proposers and "fitting" not in proposers
    takes_patterns = arms[0]["model"].startswith(("llamacpp:", "vllm:", "sglang:"))
    return {"proposer": "list"} if settings["task"] == "crossword" and listed and takes_patterns else {}


def _former(manifest: Record) -> Record:
    if "measure" in manifest:  # only later versions write it
        return {}
    settings = manifest["settings"]
    parts = [f"the task '{settings['task']}'"]
    parts += [f"the method '{arm['settings']['method']}'" for arm in settings["arms"].values()]
    return {name: value for part in parts for name, value in FORMER_DEFAULTS.get(part, {}).items()}
