"""Runs the user's command in a workspace, within limits, and in bubblewrap unless that is switched off."""

import functools
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime import processes
from thinktree.sandbox.secrets import Mask
from thinktree.tasks.edit.workspace import Workspace, is_environment

FILE_BYTES = 2**30  # of any one file that a command writes
_SECRET = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL")
_ISOLATION = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/", "--dev", "/dev"]


class Shell(NamedTuple):
    sandboxed: bool
    network: bool
    memory_mb: int
    named: Sequence[str]  # the files that may change

    def furnish(self, space: Workspace) -> None:
        """Make places for the folders that are not copied. Outside a sandbox, only environments are lent, by links."""
        for path in space.project.lent:
            if self.sandboxed:
                (space.folder / path).mkdir()
            elif is_environment(space.project.folder / path):
                (space.folder / path).symlink_to(space.project.folder / path, target_is_directory=True)

    def mask(self, text: str) -> str:
        return Mask.of_environment()(text)

    def scratch(self, space: Workspace) -> str:
        """Where a command finds `space.scratch`."""
        return "/tmp" if self.sandboxed else str(space.scratch)

    def environment(self, space: Workspace) -> dict[str, str]:
        """The variables that a command gets."""
        return self._environment(space)

    async def run(
        self, command: str | Sequence[str], space: Workspace, seconds: float, variables: dict[str, str] | None = None
    ) -> processes.Ended:
        home, env = space.project.folder, self._environment(space) | (variables or {})
        line = command if isinstance(command, str) else shlex.join(command)
        words: str | list[str] = line if self.sandboxed else _moved(line, home, space.folder)
        if os.name == "posix":
            limits = f"ulimit -d {self.memory_mb * 1024} 2>/dev/null; ulimit -f {FILE_BYTES // 512} 2>/dev/null"
            words = [
                *(self._bubblewrap(space, line, env) if self.sandboxed else ()),
                "/bin/sh",
                "-c",
                f"{limits}\n{words}",
            ]
        ended = await processes.run(words, b"", seconds, apart=True, cwd=space.folder, env=env)
        inside = home if self.sandboxed else space.folder
        return processes.Ended(ended.code, *(text.replace(f"{inside}{os.sep}", "") for text in ended[1:]))

    def _environment(self, space: Workspace) -> dict[str, str]:
        """Without a network a command needs no keys, and what it prints goes to the model."""
        home, scratch = space.project.folder, "/tmp" if self.sandboxed else str(space.scratch)
        env = {
            name: value
            for name, value in os.environ.items()
            if self.network or not (self.sandboxed and _SECRET.search(name))
        }
        env |= {"TMPDIR": scratch, "PYTHONDONTWRITEBYTECODE": "1", "NO_COLOR": "1"}
        env["PATH"] = os.pathsep.join([env.get("PATH", os.defpath), str(Path(sys.executable).parent)])
        if self.sandboxed:  # there, the copy stands at the project's own path
            return env | {"XDG_CACHE_HOME": "/tmp/.cache"}
        # A package that is installed in editable mode points at the user's folder, so the copy must come first.
        roots = [str(space.folder / _import_root(home, path)) for path in self.named if path.endswith(".py")]
        paths = dict.fromkeys(filter(None, [_moved(env.get("PYTHONPATH", ""), home, space.folder), *roots]))
        return env | {"PYTHONPATH": os.pathsep.join(paths), "PWD": str(space.folder)}

    def _bubblewrap(self, space: Workspace, line: str, env: dict[str, str]) -> list[str]:
        """All is read-only but the copy and an empty /tmp."""
        home = space.project.folder
        words = [
            *sandbox(),
            *(["--share-net"] if self.network else ["--tmpfs", "/run"]),
            "--bind",
            str(space.scratch),
            "/tmp",
        ]
        for path in _under_tmp([line, str(home), sys.prefix, *(env.get(name, "") for name in ("PATH", "PYTHONPATH"))]):
            words += ["--ro-bind-try", path, path]
        words += ["--bind", str(space.folder), str(home)]
        for path in space.project.lent:
            words += ["--ro-bind-try", str(home / path), str(home / path)]
        return [*words, "--chdir", str(home), "--"]


@functools.cache
def sandbox() -> list[str]:
    """The start of a command line that works on this machine. Some containers forbid a new /proc."""
    cause = "bubblewrap is not installed"
    for proc in (["--proc", "/proc"], []) if (bwrap := shutil.which("bwrap")) else ():
        tried = subprocess.run([str(bwrap), *_ISOLATION, *proc, "true"], capture_output=True, text=True, check=False)
        if not tried.returncode:
            return [str(bwrap), *_ISOLATION, *proc]
        cause = clip(tried.stderr, 200)
    raise InputError(
        f"This runs code that a model wrote, and there is no sandbox for it: {cause}. Install bubblewrap on Linux, or "
        "pass --unsafe-no-sandbox: the code then still runs in a copy, but can reach your files and the network."
    )


def _under_tmp(texts: Iterable[str]) -> list[str]:
    return sorted({path for text in texts for path in re.findall(r"(?<![\w/])/tmp/[^/\s:'\";|&]+", text)})


def _moved(text: str, home: Path, copy: Path) -> str:
    return re.sub(re.escape(str(home)) + r"(?![\w.-])", lambda _: str(copy), text)


def _import_root(home: Path, path: str) -> Path:
    parents = Path(path).parents
    return next((p for p in parents if p.name == "src"), None) or next(
        (p for p in parents if not (home / p / "__init__.py").exists()), Path()
    )
