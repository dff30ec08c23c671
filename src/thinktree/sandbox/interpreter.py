"""Starts a Python process that sees only its interpreter and libraries, within limits."""

import asyncio
import contextlib
import functools
import json
import os
import re
import site
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from thinktree import sandbox
from thinktree.core.errors import InputError
from thinktree.core.text import well_formed
from thinktree.sandbox import bubblewrap, scripts
from thinktree.sandbox.folders import TemporaryFolder

T = TypeVar("T")

SCRATCH_BYTES = 64_000_000
LIMITS = {"RLIMIT_AS": 2**30, "RLIMIT_FSIZE": 16_000_000, "RLIMIT_NOFILE": 128, "RLIMIT_CORE": 0}
PROCESSES = 32  # and threads
START_SECONDS = 60  # for Python and pytest to start on a busy machine
WAITING = 4  # a program may wait this many times its processor time

OUT_OF_TIME = (-27, 128 + 27)  # exit codes after SIGPROF; a sandbox adds the 128
TOO_SLOW = "It ran past the time limit: it loops for ever, waits, or is too slow."
TOO_MUCH = "It printed more than the limit of 1 MB."

_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]*|(?<= id=')\d+")

# Not all of /usr: people keep projects in /usr/src and settings in /usr/local/etc.
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/nix/store")
_LINKER = ("/etc/ld.so.cache", "/etc/alternatives")


def package_folders() -> list[str]:
    """Where packages are installed. Editable installs point at the user's own files, so they stay out."""
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return [folder for folder in folders if os.access(folder, os.X_OK)]


@contextlib.contextmanager
def python(script: str, stdin: bytes, platform: sandbox.Platform) -> Iterator[subprocess.Popen[bytes]]:
    """Run a script, and end it and all its children on leaving."""
    command = [_interpreter(), "-S", "-P", "-B", "-X", "utf8", "-c", scripts.text("limited")]
    command += [json.dumps(_settings(platform)), script]
    with contextlib.ExitStack() as stack:
        home = "/tmp" if platform.MOVES_PATHS else stack.enter_context(_empty_folder())
        yield stack.enter_context(platform.started(command, _policy(home, platform), stdin))


async def on_a_core(work: Callable[[threading.Event], T]) -> T:
    """Waits for a free core. The event tells `work` that nobody waits for it any more."""
    cancelled = threading.Event()
    try:
        return await asyncio.wrap_future(_cores().submit(work, cancelled))
    finally:
        cancelled.set()


def cannot_start(cause: str, sandboxed: bool) -> InputError:
    cause = cause or "it gave no reason"
    if sandboxed:
        return sandbox.no_sandbox(f"Python did not start in it ({cause})")
    return InputError(f"Python did not start ({cause}). Check its installation.")


def steady(text: str) -> str:
    """Without the addresses of objects, which differ from run to run."""
    return well_formed(_ADDRESS.sub("...", text))


@functools.cache
def _cores() -> ThreadPoolExecutor:
    """One program a core, however many searches run at once: more would turn load into time-outs."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ThreadPoolExecutor(min(count, 8), "thinktree-code")


@contextlib.contextmanager
def _empty_folder() -> Iterator[str]:
    """Within a temporary one, whose record of its owner the program must not reach."""
    with TemporaryFolder() as temporary:
        folder = Path(temporary, "home").resolve()
        folder.mkdir()
        yield str(folder)


def _settings(platform: sandbox.Platform) -> dict[str, object]:
    settings: dict[str, object] = {"packages": package_folders(), "user": None, "limits": LIMITS}
    if platform is bubblewrap:  # elsewhere the kernel would count all the user's other processes against this limit
        settings["limits"] = LIMITS | {"RLIMIT_NPROC": PROCESSES}
        settings["user"] = bubblewrap.NOBODY if bubblewrap.is_root() else None
    return settings


def _policy(home: str, platform: sandbox.Platform) -> sandbox.Policy:
    scratch = [home, "/dev/shm"] if platform.MOVES_PATHS else [home]  # others share the real /dev/shm
    libraries = (f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib"), *package_folders())
    return sandbox.Policy(
        folder=home,
        variables=_environment(home),
        readable=(*_SYSTEM, *_LINKER, *libraries, _interpreter()),
        scratch=dict.fromkeys(scratch, SCRATCH_BYTES),
        program=_interpreter(),
        processes=PROCESSES,
    )


def _interpreter() -> str:
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def _environment(home: str) -> dict[str, str]:
    return {
        "HOME": home,
        "TMPDIR": home,
        "PYTHONHOME": f"{sys.base_prefix}:{sys.base_exec_prefix}",
        "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib",
        "PYTHONHASHSEED": "0",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        # By default these reserve address space for every core, which would use up the limit on memory.
        "MALLOC_ARENA_MAX": "1",
        "OMP_NUM_THREADS": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
