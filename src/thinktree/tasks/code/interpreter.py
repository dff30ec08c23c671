"""Starts a Python process that sees only its interpreter and libraries."""

import contextlib
import os
import site
import subprocess
import sys
import sysconfig
from collections.abc import Iterator

from thinktree import sandbox
from thinktree.core.errors import InputError
from thinktree.sandbox.folders import TemporaryFolder

SCRATCH_BYTES = 64_000_000

# Not all of /usr: people keep projects in /usr/src and settings in /usr/local/etc.
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/nix/store")
_LINKER = ("/etc/ld.so.cache", "/etc/alternatives")


def package_folders() -> list[str]:
    """Where packages are installed. Editable installs point at the user's own files, so they stay out."""
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return [folder for folder in folders if os.access(folder, os.X_OK)]


@contextlib.contextmanager
def python(script: str, stdin: bytes, sandboxed: bool) -> Iterator[subprocess.Popen[bytes]]:
    """Run a script, and end it and all its children on leaving. For root, the script must become `NOBODY`."""
    if os.name != "posix":
        raise InputError("The task 'code' cannot run programs on Windows. Use it inside WSL 2.")
    command = [_interpreter(), "-S", "-P", "-B", "-X", "utf8", "-c", script]
    with contextlib.ExitStack() as stack:
        home = "/tmp" if sandboxed else stack.enter_context(TemporaryFolder())
        yield stack.enter_context(sandbox.platform(sandboxed).started(command, _policy(home), stdin))


def _policy(home: str) -> sandbox.Policy:
    libraries = (f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib"), *package_folders())
    return sandbox.Policy(
        folder=home,
        variables=_environment(home),
        readable=(*_SYSTEM, *_LINKER, *libraries, _interpreter()),
        scratch=dict.fromkeys(("/tmp", "/dev/shm"), SCRATCH_BYTES),
        program=_interpreter(),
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
