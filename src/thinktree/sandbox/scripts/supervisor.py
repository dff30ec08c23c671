"""Starts a confined command, and decides from outside what neither Landlock nor a filter can.

Those are changes to a file's mode, owner and times, calls that name a process, reading /proc/self, the number of
processes, and the size of scratch space. It leads the command's process group, and ends that if thinktree dies.
"""

import array  # noqa: F401  (`send_fds` would import it once its file is out of reach)
import contextlib
import errno
import fcntl
import json
import os
import select
import signal
import socket
import struct
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

from . import confine, seccomp

WATCH_SECONDS = 0.05

_RECEIVE, _SEND, _STILL_WAITS, _CONTINUE = 0xC0502100, 0xC0182101, 0x40082102, 1
_HAND_OVER, _AS_RESULT = 0x40182103, 2
_WORKING_FOLDER, _NO_FOLLOW = -100, 0x100
_ADOPT_ORPHANS = 36
_OWN_FILES = {f"/proc/self/{name}" for name in ("stat", "statm", "status", "maps", "cmdline", "limits", "cgroup")}
# The arguments of the calls that change a file
_ARGUMENTS = {
    "chmod": "path mode",
    "fchmod": "base mode",
    "fchmodat": "base path mode",
    "fchmodat2": "base path mode flags",
    "chown": "path user group",
    "lchown": "path user group",
    "fchown": "base user group",
    "fchownat": "base path user group flags",
    "utimensat": "base path times flags",
}


class Supervisor:
    def __init__(self, settings: dict[str, Any], listener: int) -> None:
        self._settings, self._listener = settings, listener
        self._names = {number: name for name, number in seccomp.numbers().items()}

    def wait_for(self, child: int) -> int:
        """Its exit code, as a shell gives it."""
        events = select.poll()
        events.register(self._listener, select.POLLIN)
        events.register(os.pidfd_open(child), select.POLLIN)
        next_look = time.monotonic() + WATCH_SECONDS
        while True:
            if (self._listener, select.POLLIN) in events.poll(1000 * WATCH_SECONDS):
                with contextlib.suppress(FileNotFoundError):  # the caller has gone
                    self._answer()
            ended, status = os.waitpid(-1, os.WNOHANG)
            if ended == child:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
            if time.monotonic() > next_look:
                if os.getppid() != self._settings["parent"] or self._scratch_is_full():
                    os.killpg(0, signal.SIGKILL)
                next_look = time.monotonic() + WATCH_SECONDS

    def _answer(self) -> None:
        request = bytearray(80)
        fcntl.ioctl(self._listener, _RECEIVE, request)
        key, caller, _, number, _, _, *arguments = struct.unpack("QIIiIQ6q", request)
        name, error, flags = self._names[number], 0, 0
        try:
            if name in _ARGUMENTS:
                self._change_file(key, caller, name, arguments)
            elif name == "openat":
                if self._open_own_file(key, caller, arguments[1]):
                    return
                flags = _CONTINUE  # to Landlock
            else:
                self._check_process(name, _int(arguments[0]), _int(arguments[1]))
                flags = _CONTINUE
        except OSError as refusal:
            error = refusal.errno or errno.EPERM
        except (OverflowError, ValueError):  # an address that is none
            error = errno.EFAULT
        fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", key, 0, -error, flags))

    def _open_own_file(self, key: int, caller: int, address: int) -> bool:
        """Landlock cannot grant each process its own part of /proc, without which Node cannot measure its memory."""
        try:
            path = _path(caller, address)
        except (OSError, OverflowError):
            return False
        if path not in _OWN_FILES:
            return False
        with Path(path.replace("self", str(caller))).open("rb") as file:
            answer = struct.pack("QIIII", key, _AS_RESULT, file.fileno(), 0, os.O_CLOEXEC)
            fcntl.ioctl(self._listener, _HAND_OVER, answer)
        return True

    def _check_process(self, name: str, first: int, second: int) -> None:
        group = os.getpid()
        if name in seccomp.FORKS.split():
            if _threads(group) >= self._settings["processes"]:
                raise OSError(errno.EAGAIN, "too many processes")
            return
        if name == "setpriority":
            allowed = first == os.PRIO_PROCESS and (second == 0 or _is_member(second, group))
        elif name == "kill" and first in (0, -group):
            allowed = second != signal.SIGSTOP  # which would stop us too
        else:
            allowed = _is_member(first, group)
        if not allowed:
            raise OSError(errno.EPERM, "not a process of the command")

    def _change_file(self, key: int, caller: int, name: str, arguments: list[int]) -> None:
        """We make the change ourselves, to the file that we checked: the caller could swap its path meanwhile."""
        given = dict(zip(_ARGUMENTS[name].split(), arguments, strict=False))
        follows = name != "lchown" and not given.get("flags", 0) & _NO_FOLLOW
        opened = _open(caller, _int(given.get("base", _WORKING_FOLDER)), given.get("path", 0), follows)
        try:
            file = Path(f"/proc/self/fd/{opened}")
            if not any(map(file.readlink().is_relative_to, self._settings["writable"])):
                raise OSError(errno.EACCES, "not a file of the command")
            times = _memory(caller, given["times"], 32) if given.get("times") else None
            fcntl.ioctl(self._listener, _STILL_WAITS, struct.pack("Q", key))
            if "mode" in given:
                file.chmod(given["mode"] & 0o1777)
            elif "user" in given:
                os.chown(file, _int(given["user"]), _int(given["group"]))
            else:
                confine.call("utimensat", _WORKING_FOLDER, bytes(file), times, 0)
        finally:
            os.close(opened)

    def _scratch_is_full(self) -> bool:
        return any(_size(folder) > most for folder, most in self._settings["scratch"].items())


def _open(caller: int, base: int, address: int, follows: bool) -> int:
    """The file that a path in the caller's memory names, or with no path its open file `base`."""
    path = _path(caller, address) if address else ""
    start = f"/proc/{caller}/cwd" if base == _WORKING_FOLDER else f"/proc/{caller}/fd/{base}"
    if not path:
        return os.open(start, os.O_PATH)
    if path.startswith("/proc/self/"):
        path = path.replace("self", str(caller), 1)
    elif not path.startswith("/"):
        path = f"{start}/{path}"
    return os.open(path, os.O_PATH if follows else os.O_PATH | os.O_NOFOLLOW)


def _path(process: int, address: int) -> str:
    return os.fsdecode(_memory(process, address, 4096).partition(b"\0")[0])


def _memory(process: int, address: int, size: int) -> bytes:
    memory = os.open(f"/proc/{process}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address).ljust(size, b"\0")
    finally:
        os.close(memory)


def _int(argument: int) -> int:
    """As the kernel reads a C int from a register."""
    return (argument + 2**31) % 2**32 - 2**31


def _is_member(process: int, group: int) -> bool:
    return process != group and os.getpgid(process) == group


def _threads(group: int) -> int:
    count = 0
    for folder in Path("/proc").iterdir():
        with contextlib.suppress(OSError):
            if folder.name.isdigit() and os.getpgid(int(folder.name)) == group:
                count += len(list((folder / "task").iterdir()))
    return count


def _size(folder: str) -> float:
    """What we cannot look into counts as too much."""
    total = 0.0
    try:
        for entry in list(os.scandir(folder)):
            with contextlib.suppress(FileNotFoundError):
                total += max(entry.stat(follow_symlinks=False).st_blocks * 512, 4096)
                total += _size(entry.path) if entry.is_dir(follow_symlinks=False) else 0
    except (FileNotFoundError, NotADirectoryError):
        return 0
    except (OSError, RecursionError):
        return float("inf")
    return total


def _become(command: list[str], settings: dict[str, Any], channel: socket.socket) -> NoReturn:
    try:
        with contextlib.suppress(OSError):  # if the machine runs out of memory, the kernel ends the command first
            Path("/proc/self/oom_score_adj").write_text("1000")
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these
            signal.signal(number, signal.SIG_DFL)
        os.chdir(settings["folder"])
        version = settings["version"]
        writable = [*settings["writable"], *settings["devices"]]
        confine.restrict_files(settings["readable"], settings["hidden"], writable, version)
        unix_sockets = version >= confine.UNIX_SOCKETS
        code = seccomp.program(settings["network"], unix_sockets, bool(settings["processes"]), settings["own_proc"])
        socket.send_fds(channel, [b"."], [confine.restrict_calls(code)])
        os.execve(command[0], command, settings["variables"])
    except Exception as error:
        os.write(2, f"The sandbox did not start: {error}\n".encode())
    finally:
        os._exit(126)


def main() -> NoReturn:
    """The arguments are a descriptor from which to read the settings, and then the command."""
    with os.fdopen(int(sys.argv[1])) as file:
        settings = json.load(file)
    confine.drop_privileges()
    confine.call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)  # we may read the memory of our descendants only
    ours, theirs = socket.socketpair()
    child = os.fork()
    if not child:
        _become(sys.argv[2:], settings, theirs)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # the command may signal its whole group
    theirs.close()
    listeners = socket.recv_fds(ours, 1, 1)[1]
    os._exit(Supervisor(settings, listeners[0]).wait_for(child) if listeners else 126)
