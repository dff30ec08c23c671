"""Starts a Python process that sees only its interpreter and libraries, in bubblewrap."""

import contextlib
import functools
import json
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.runtime import processes

NOBODY = 65534
SCRATCH_BYTES = 64_000_000

# Not all of /usr: people keep projects in /usr/src and settings in /usr/local/etc.
_SYSTEM = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/usr/share/zoneinfo", "/nix/store")
_LINKER = ("/etc/ld.so.cache", "/etc/alternatives")


def no_sandbox(cause: str) -> InputError:
    return InputError(
        f"The task 'code' runs programs that a model wrote, and has no sandbox for them: {cause}. "
        "Install bubblewrap on Linux (apt install bubblewrap) and let it create user namespaces. "
        "On Ubuntu 24.04, AppArmor needs a profile that grants /usr/bin/bwrap 'userns'. "
        "Or pass --unsafe-no-sandbox, which lets those programs reach your files and the network."
    )


def package_folders() -> list[str]:
    """Where packages are installed. Editable installs point at the user's own files, so they stay out."""
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return [folder for folder in folders if os.access(folder, os.X_OK)]


def is_root() -> bool:
    """Whether we are the machine's own root, on whom the kernel enforces no limit of processes."""
    if sys.platform != "linux" or os.getuid() != 0:
        return False
    inside, outside, count = map(int, Path("/proc/self/uid_map").read_text().split()[:3])
    return inside == outside == 0 and count > NOBODY


@contextlib.contextmanager
def python(script: str, stdin: bytes, sandboxed: bool) -> Iterator[subprocess.Popen[bytes]]:
    """Run a script, and end it and all its children on leaving. For root, the script must become `NOBODY`."""
    if os.name != "posix":
        raise InputError("The task 'code' cannot run programs on Windows. Use it inside WSL 2.")
    with contextlib.ExitStack() as stack:
        command = [_interpreter(), "-S", "-P", "-B", "-X", "utf8", "-c", script]
        if sandboxed:
            home, command = "/tmp", [*_expendable(), *_bubblewrap(), "--", *command]
        else:
            home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        start = _start_as_root if sandboxed and is_root() else _start
        yield start(stack, command, given=stdin, cwd=home, env=_environment(home))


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


def _expendable() -> list[str]:
    """If the machine runs out of memory, the kernel ends the sandbox first."""
    return ["/bin/sh", "-c", '{ echo 1000 > /proc/self/oom_score_adj; } 2> /dev/null; exec "$@"', "sh"]


def _bubblewrap() -> list[str]:
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise no_sandbox("bubblewrap (bwrap) is not installed")
    command = [bwrap, "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    command += ["--hostname", "sandbox", "--dev", "/dev"]
    for folder in ("/tmp", "/dev/shm"):
        command += ["--perms", "1777", *["--size", str(SCRATCH_BYTES)] * _limits_scratch(bwrap), "--tmpfs", folder]
    libraries = (f"{sys.base_prefix}/lib", sysconfig.get_path("stdlib"), *package_folders())
    for path in dict.fromkeys((*_SYSTEM, *_LINKER, *libraries, _interpreter())):
        command += ["--perms", "755", "--dir", str(Path(path).parent), "--ro-bind-try", path, path]
    # There is no /proc, but the linker of a relocatable Python reads this one link.
    command += ["--symlink", _interpreter(), "/proc/self/exe"]
    return [*command, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/tmp"]


@functools.cache
def _limits_scratch(bwrap: str) -> bool:
    """Before 0.7, as on Ubuntu 22.04, only the limits on a file's size and on time hold its scratch space."""
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def _start(stack: contextlib.ExitStack, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    return stack.enter_context(processes.started(command, stderr=subprocess.PIPE, **options))


def _start_as_root(stack: contextlib.ExitStack, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """Bubblewrap maps only the caller's user into a sandbox, so pause it and map `NOBODY` too."""
    info, info_end = os.pipe()
    pause_end, pause = os.pipe()
    flags = ["--info-fd", str(info_end), "--userns-block-fd", str(pause_end)]
    rights = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]  # lost on becoming NOBODY
    end = command.index("--")
    with os.fdopen(info) as report, os.fdopen(pause, "w"):  # closing `pause` lets the sandbox go on
        try:
            command = [*command[:end], *flags, *rights, *command[end:]]
            process = _start(stack, command, pass_fds=(info_end, pause_end), **options)
        finally:
            os.close(info_end)
            os.close(pause_end)
        if described := report.read():  # nothing if bubblewrap failed, and then its own message says why
            child = Path("/proc", str(json.loads(described)["child-pid"]))
            try:
                for name in ("uid_map", "gid_map"):
                    (child / name).write_text(f"0 0 1\n{NOBODY} {NOBODY} 1\n")
            except OSError as error:
                raise no_sandbox(f"root cannot become another user here ({error.strerror})") from None
    return process
