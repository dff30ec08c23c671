"""Enforces a policy with bubblewrap, on Linux."""

import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime import processes
from thinktree.sandbox.policy import Policy

MOVES_PATHS = True
NOBODY = 65534

_ISOLATION = ("--unshare-all", "--unshare-user", "--die-with-parent", "--new-session", "--cap-drop", "ALL")
# If the machine runs out of memory, the kernel ends the sandbox first.
_EXPENDABLE = ("/bin/sh", "-c", '{ echo 1000 > /proc/self/oom_score_adj; } 2> /dev/null; exec "$@"', "sh")


def fault() -> str:
    bwrap = shutil.which("bwrap")
    return _fault(bwrap) if bwrap else "bubblewrap (bwrap) is not installed"


def is_root() -> bool:
    """Whether we are the machine's own root, on whom the kernel enforces no limit of processes."""
    if sys.platform != "linux" or os.getuid() != 0:
        return False
    inside, outside, count = map(int, Path("/proc/self/uid_map").read_text().split()[:3])
    return inside == outside == 0 and count > NOBODY


@contextlib.contextmanager
def started(command: Sequence[str], policy: Policy, given: bytes) -> Iterator[subprocess.Popen[bytes]]:
    """Under root, a policy's one `program` must make itself `NOBODY`. It sets its own limit on processes."""
    words = [*_EXPENDABLE, *_words(shutil.which("bwrap") or "bwrap", policy)]
    options: dict[str, Any] = {"given": given, "stderr": subprocess.PIPE, "env": policy.variables, "cwd": "/"}
    with contextlib.ExitStack() as stack:
        if policy.program and is_root():
            yield _start_with_nobody(stack, words, command, options)
        else:
            yield stack.enter_context(processes.started([*words, "--", *command], **options))


def _words(bwrap: str, policy: Policy) -> list[str]:
    steps = [*_readable(policy.readable), ("/dev", ["--dev", "/dev"])]
    for path, size in policy.scratch.items():
        limit = ["--size", str(size)] if _limits_scratch(bwrap) else []
        steps.append((path, ["--perms", "1777", *limit, "--tmpfs", path]))
    steps += [(path, ["--bind", path, path]) for path in policy.writable]
    for source, path, writable in policy.mounts:
        steps.append((path, ["--bind" if writable else "--ro-bind-try", source, path]))
    for path in policy.hidden:
        steps.append((path, ["--tmpfs", path] if Path(path).is_dir() else ["--ro-bind", os.devnull, path]))
    if policy.program:  # the linker of a relocatable Python reads this one link
        steps.append(("/proc/self/exe", ["--symlink", policy.program, "/proc/self/exe"]))
    elif _fault(bwrap, "--proc", "/proc"):  # some containers forbid a new one
        steps.append(("/proc", ["--ro-bind", "/proc", "/proc"]))
    else:
        steps.append(("/proc", ["--proc", "/proc"]))
    steps.sort(key=lambda step: len(Path(step[0]).parts))  # a folder before what lies in it

    words = [bwrap, *_ISOLATION, "--hostname", "sandbox", *(["--share-net"] if policy.network else [])]
    words += [word for _, step in steps for word in step]
    words += ["--remount-ro", "/dev"] if policy.program else []
    return [*words, "--remount-ro", "/", "--chdir", policy.folder]


def _readable(paths: Iterable[str]) -> Iterator[tuple[str, list[str]]]:
    """A link stays a link, as /bin is on most systems, and what it leads to is readable too."""
    there = {path for path in paths if os.access(path, os.F_OK)}
    wanted = set(map(Path, {*there, *map(os.path.realpath, there)}))
    for path in sorted(wanted):
        if wanted.isdisjoint(path.parents):
            kind = "--symlink" if path.is_symlink() else "--ro-bind-try"
            source = path.resolve() if path.is_symlink() else path
            yield str(path), ["--perms", "755", "--dir", str(path.parent), kind, str(source), str(path)]


@functools.cache
def _fault(bwrap: str, *words: str) -> str:
    command = [bwrap, *_ISOLATION, "--ro-bind", "/", "/", *words, "/bin/sh", "-c", ":"]
    tried = subprocess.run(command, capture_output=True, text=True, check=False)
    return (clip(tried.stderr, 200) or "bubblewrap gave no reason") if tried.returncode else ""


@functools.cache
def _limits_scratch(bwrap: str) -> bool:
    """Before 0.7, as on Ubuntu 22.04, only the limits on a file's size and on time hold its scratch space."""
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def _start_with_nobody(
    stack: contextlib.ExitStack, words: Sequence[str], command: Sequence[str], options: dict[str, Any]
) -> subprocess.Popen[bytes]:
    """Bubblewrap maps only the caller's user into a sandbox, so pause it and map `NOBODY` too."""
    info, info_end = os.pipe()
    pause_end, pause = os.pipe()
    flags = ["--info-fd", str(info_end), "--userns-block-fd", str(pause_end)]
    rights = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]  # lost on becoming NOBODY
    with os.fdopen(info) as report, os.fdopen(pause, "w"):  # closing `pause` lets the sandbox go on
        try:
            line = [*words, *flags, *rights, "--", *command]
            process = stack.enter_context(processes.started(line, pass_fds=(info_end, pause_end), **options))
        finally:
            os.close(info_end)
            os.close(pause_end)
        if described := report.read():  # nothing if bubblewrap failed, and then its own message says why
            child = Path("/proc", str(json.loads(described)["child-pid"]))
            try:
                for name in ("uid_map", "gid_map"):
                    (child / name).write_text(f"0 0 1\n{NOBODY} {NOBODY} 1\n")
            except OSError as error:
                cause = f"root cannot become another user here ({error.strerror})"
                raise InputError(f"The sandbox did not start: {cause}. Run this as an ordinary user.") from None
    return process
