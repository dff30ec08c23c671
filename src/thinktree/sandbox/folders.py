"""Temporary folders that do not outlive a killed run for long: the next run removes them."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

from thinktree.runtime import processes

_PREFIX, _OWNER = "thinktree-run-", "owner.json"


class TemporaryFolder(tempfile.TemporaryDirectory[str]):
    def __init__(self) -> None:
        _remove_abandoned()
        super().__init__(prefix=_PREFIX, ignore_cleanup_errors=True)
        Path(self.name, _OWNER).write_text(json.dumps(processes.own()))


def _remove_abandoned() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError, ValueError, TypeError):  # another user's, or not ours at all
            ours = os.name == "posix" and folder.lstat().st_uid == os.getuid()
            if ours and processes.has_ended(*json.loads((folder / _OWNER).read_text())):
                remove(folder)


def remove(path: Path) -> None:
    """Also what a command made read-only. Links are never followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for above, folders, _ in os.walk(path):
        for folder in (Path(above, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(path, ignore_errors=True)
