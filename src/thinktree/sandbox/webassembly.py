"""Runs Python, and no other command, in a CPython built for WebAssembly: on any system, with no files or network."""

import contextlib
import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime import processes
from thinktree.sandbox import scripts
from thinktree.sandbox.policy import Policy

MOVES_PATHS = False

_PACKAGES = ("wasmtime", "componentize_py")
_HOST = (sys.executable, "-P", str(scripts.path("wasm_host")))
_BUILDING = threading.Lock()


def fault() -> str:
    if all(map(importlib.util.find_spec, _PACKAGES)):
        return ""
    return "WebAssembly needs pip install 'thinktree[wasm]'"


def started(command: Sequence[str], policy: Policy, given: bytes) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """Runs the script that is the command's last word. It gets less than any policy allows."""
    return processes.started([*_HOST, "run", str(_compiled()), command[-1]], given, stderr=subprocess.PIPE)


def _compiled() -> Path:
    """The first use builds it, which takes about half a minute."""
    import platformdirs

    home = os.environ.get("THINKTREE_CACHE") or platformdirs.user_cache_path("thinktree", appauthor=False)
    parts = [*map(importlib.metadata.version, _PACKAGES), sys.platform, platform.machine()]
    parts += [scripts.text("wasm_host"), scripts.text("wasm_guest")]
    version = hashlib.sha256(repr(parts).encode()).hexdigest()[:12]
    path = Path(home, "webassembly", f"python-{version}.cwasm").absolute()
    with _BUILDING:
        if not path.exists():
            try:
                _build(path)
            except OSError as error:
                cause = f"Cannot build Python for WebAssembly ({error})"
                raise InputError(f"{cause}. Make room in {path.parent}, or set THINKTREE_CACHE.") from None
    return path


def _build(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        built = subprocess.run([*_HOST, "build", folder], capture_output=True, check=False)
        if built.returncode:
            raise OSError(clip(built.stderr[-300:].decode(errors="replace"), 300) or "it gave no reason")
        if not path.exists():  # each build has its own seed for hashes, so keep one that another process has made
            with contextlib.suppress(FileExistsError):
                Path(folder, "python.cwasm").rename(path)
