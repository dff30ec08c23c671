"""A copy of the user's project, in which candidates run. After each one it is put back as it was."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.core.errors import InputError

MOST_FILES, MOST_BYTES = 50_000, 1000 * 10**6

# Folders that a command makes again, and so must be able to write.
_MADE = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".cache"}
_BUILT = {"build", "dist", "target", "out", "obj", "bin", "htmlcov", "coverage", "tmp", "logs"}
_TOOLS = {".git", ".hg", ".svn", "node_modules"}

_Stamp = tuple[int, ...]


class Project(NamedTuple):
    folder: Path
    entries: list[str]  # to copy, each folder before what it holds
    lent: list[str]  # folders that are not copied, but that a command may read
    stamp: str  # changes when any file does

    @classmethod
    def at(cls, folder: Path, named: Mapping[str, Any]) -> "Project":
        from pathspec import GitIgnoreSpec

        entries, lent, stamps, size = list[str](), list[str](), [], 0
        todo: list[tuple[str, list[tuple[str, Any]]]] = [("", [])]
        while todo:
            above, rules = todo.pop()
            if (ignore := folder / above / ".gitignore").is_file():
                rules = [
                    *rules,
                    (above, GitIgnoreSpec.from_lines(ignore.read_text("utf-8-sig", "replace").splitlines())),
                ]
            for entry in sorted(os.scandir(folder / above), key=lambda entry: entry.name):
                path, status = above + entry.name, entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    ignored = any(spec.match_file(f"{path}/".removeprefix(base)) for base, spec in rules)
                    skipped = ignored or entry.name in _MADE | _TOOLS or is_environment(Path(entry))
                    if skipped and not any(name.startswith(f"{path}/") for name in named):
                        lent += [path] * (entry.name not in _MADE | _BUILT)
                        continue
                    todo.append((f"{path}/", rules))
                elif not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
                    continue
                elif not entry.name.endswith(
                    (".db", ".db-wal", ".db-shm", ".diff", ".patch", ".log", ".json", ".html")
                ):
                    stamps.append((path, status.st_size, status.st_mtime_ns))  # those may be this run's own output
                entries.append(path)
                if len(entries) > MOST_FILES or (size := size + status.st_size) > MOST_BYTES:
                    raise InputError(
                        f"{folder} is too large to copy: the limit is {MOST_FILES:,} files and {MOST_BYTES // 10**6:,} "
                        "MB. List its large folders in .gitignore, which leaves them out, or run from a smaller one."
                    )
        return cls(folder, entries, lent, repr(stamps))


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists() or folder.name == "node_modules"


class Workspace:
    def __init__(self, project: Project, place: Path) -> None:
        self.project, self.folder, self.scratch = project, place / project.folder.name, place / ".tmp"
        self.folder.mkdir(parents=True)
        self.scratch.mkdir()
        for path in project.entries:
            self._copy(path)
        self._stamps: dict[str, _Stamp] = {}

    def seal(self) -> None:
        """What it now holds is what `restore` goes back to."""
        self._stamps = dict(self._scan(""))

    def write(self, files: Mapping[str, bytes]) -> None:
        for path, data in files.items():
            file = self.folder / path
            mode = file.stat().st_mode
            file.chmod(mode | stat.S_IWUSR)
            file.write_bytes(data)
            file.chmod(mode)
            self._stamps[path] = _stamp(file.lstat())

    def restore(self) -> list[str]:
        """Remove what a run added, and copy again what it changed. Returns the latter."""
        now = dict(self._scan(""))
        for path in now.keys() - self._stamps.keys():
            _remove(self.folder / path)
        changed = [path for path, stamp in self._stamps.items() if now.get(path) != stamp]
        for path in sorted(changed):
            _remove(self.folder / path) if path in now else None
            self._copy(path)
        for entry in self.scratch.iterdir():
            _remove(entry)
        if changed:
            self.seal()
        return changed

    def _copy(self, path: str) -> None:
        source, copy = self.project.folder / path, self.folder / path
        if path in self.project.lent or (source.is_dir() and not source.is_symlink()):
            copy.mkdir(exist_ok=True)
        elif source.is_symlink():  # one that leads into the project must lead into the copy
            target = source.resolve()
            inside = target.is_relative_to(self.project.folder)
            copy.symlink_to(os.path.relpath(target, source.parent) if inside else target)
        elif os.access(source, os.R_OK):
            shutil.copy2(source, copy)

    def _scan(self, above: str) -> Iterator[tuple[str, _Stamp]]:
        for entry in os.scandir(f"{self.folder}/{above}"):
            path, status = above + entry.name, entry.stat(follow_symlinks=False)
            yield path, _stamp(status)
            if (
                stat.S_ISDIR(status.st_mode)
                and status.st_mode & 0o700 == 0o700
                and (not self._stamps or path in self._stamps)
            ):
                yield from self._scan(f"{path}/")


def _stamp(status: os.stat_result) -> _Stamp:
    """A program can put back a file's text and its time of change, but not its ctime."""
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        path.chmod(0o700)
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)
