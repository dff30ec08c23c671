"""Asks git which of a folder's files it tracks, and which it ignores."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from thinktree.core.errors import InputError

_IGNORED = ("--others", "--ignored", "--exclude-standard", "--directory")


class Listing(NamedTuple):
    tracked: set[str]
    ignored: set[str]  # a folder stands for all that it holds


def listing(folder: Path) -> Listing:
    """A folder that is in no repository, or that its repository ignores, is read as the root of a new one."""
    if not shutil.which("git"):
        if (folder / ".gitignore").exists():
            raise InputError(f"{folder} has a .gitignore, which takes git to read. Install git.")
        return Listing(set(), set())
    tracked = _files(folder, "--cached")
    ignored = None if tracked is None else _files(folder, *_IGNORED)
    if tracked is not None and ignored is not None and "." not in ignored:
        return Listing(tracked, ignored)
    with tempfile.TemporaryDirectory() as empty:
        _git(folder, "init", "--bare", "--template=", empty)
        return Listing(set(), _files(folder, *_IGNORED, repository=empty) or set())


def _files(folder: Path, *options: str, repository: str = "") -> set[str] | None:
    where = ["--git-dir", repository, "--work-tree", "."] if repository else []
    done = _git(folder, *where, "ls-files", "-z", *options)
    if done.returncode:
        return None
    return {os.fsdecode(name).rstrip("/") for name in done.stdout.split(b"\0") if name}


def _git(folder: Path, *words: str) -> subprocess.CompletedProcess[bytes]:
    # A repository of another owner is read too, so it may not name a program for git to run.
    command = ["git", "-c", "safe.directory=*", "-c", "core.fsmonitor=false", *words]
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, check=False)
