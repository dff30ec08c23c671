"""Enforces a policy with Landlock and seccomp, on Linux. They need no privileges, and nothing installed."""

import contextlib
import functools
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from thinktree.core.text import clip
from thinktree.runtime import processes
from thinktree.sandbox import scripts
from thinktree.sandbox.policy import Policy
from thinktree.sandbox.scripts import confine, seccomp

MOVES_PATHS = False
OLDEST = 3  # before this version of Landlock, any file can be truncated

_DEVICES = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"]
# Not all of /proc, which holds the command lines of other processes
_MACHINE = [f"/proc/{name}" for name in ("cpuinfo", "meminfo", "stat", "loadavg", "uptime", "version", "sys/vm")]
_SUPERVISOR = "import sys; sys.path.append({!r}); from scripts import supervisor; supervisor.main()"


def fault() -> str:
    if sys.platform != "linux" or os.uname().machine not in seccomp.MACHINES or sys.maxsize < 2**32:
        return "Landlock needs Linux on x86-64 or ARM64"
    if confine.landlock_version() < OLDEST:
        return "Landlock needs Linux 6.2 or later, with it switched on"
    return _trial()


@contextlib.contextmanager
def started(command: Sequence[str], policy: Policy, given: bytes) -> Iterator[subprocess.Popen[bytes]]:
    settings = {
        "folder": policy.folder,
        "variables": dict(policy.variables),
        "readable": [*_real(policy.readable), *([] if policy.program else _MACHINE)],
        "hidden": _real(policy.hidden),
        "writable": _real([*policy.writable, *policy.scratch]),
        "devices": _DEVICES,
        "scratch": dict(policy.scratch),
        "network": policy.network,
        "own_proc": not policy.program,
        "processes": policy.processes,
        "version": confine.landlock_version(),
        "parent": os.getpid(),
    }
    # The supervisor is not confined, so it must load nothing from the command's folder or by its variables.
    script = _SUPERVISOR.format(str(Path(scripts.__file__).parents[1]))
    variables = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "LANG", "LC_ALL") if name in os.environ}
    with tempfile.TemporaryFile() as file:
        file.write(json.dumps(settings).encode())
        file.seek(0)
        line = [sys.executable, "-I", "-S", "-c", script, str(file.fileno()), *command]
        options = {"stderr": subprocess.PIPE, "env": variables, "cwd": "/", "pass_fds": [file.fileno()]}
        with processes.started(line, given, **options) as process:
            yield process


def _real(paths: Iterable[str]) -> list[str]:
    return [os.path.realpath(path) for path in paths]


@functools.cache
def _trial() -> str:
    """A container or a hardened kernel may refuse the filter, or keep the supervisor from its work."""
    with tempfile.TemporaryDirectory() as folder:
        policy = Policy(folder, {"PATH": os.defpath}, readable=["/"], writable=[folder])
        with started(["/bin/sh", "-c", "chmod 700 ."], policy, b"") as process:
            errors = process.communicate()[1].decode(errors="replace")
    return f"Landlock does not work here ({clip(errors[-200:], 200)})" if process.returncode else ""
