"""The calls with which a process on Linux gives up its rights for good, and those of its children."""

import contextlib
import ctypes
import os
import stat
import struct
from collections.abc import Iterator

from . import seccomp

UNIX_SOCKETS = 9  # the version of Landlock from which it governs them

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE, _READ, _LIST, _TRUNCATE, _CONNECT = 1, 2, 4, 8, 1 << 14, 1 << 16
_OF_FILES = _EXECUTE | _WRITE | _READ | _TRUNCATE
_MAKE_DEVICES = 1 << 6 | 1 << 11
_ABSTRACT_SOCKETS = 1
_NO_NEW_PRIVILEGES, _CAPABILITIES_V3 = 38, 0x20080522
_SET_FILTER, _WAIT_KILLABLE = 1, 32


def call(function: str, *arguments: int | bytes | None) -> int:
    """One of the C library."""
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(ctypes.CDLL(None, use_errno=True), function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def landlock_version() -> int:
    """0 if the kernel lacks it, or has it switched off."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def drop_privileges() -> None:
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    call("capset", struct.pack("Ii", _CAPABILITIES_V3, 0), bytes(24))


def restrict_files(readable: list[str], hidden: list[str], writable: list[str], version: int) -> None:
    """The paths hold no links."""
    governed, scopes = 2 * _TRUNCATE - 1, 0
    if version >= UNIX_SOCKETS:
        governed, scopes = governed | _CONNECT, _ABSTRACT_SOCKETS
    ruleset = call("syscall", _CREATE_RULESET, struct.pack("QQQ", governed, 0, scopes), 24, 0)
    rules = [rule for path in readable for rule in _reading(path, hidden)]
    rules += [(path, governed & ~_MAKE_DEVICES) for path in writable]
    for path, rights in rules:
        try:
            opened = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:  # not on this machine, or not ours to grant
            continue
        if not stat.S_ISDIR(os.fstat(opened).st_mode):
            rights &= _OF_FILES
        call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, opened), 0)
        os.close(opened)
    call("syscall", _RESTRICT_SELF, ruleset, 0)


def _reading(path: str, hidden: list[str]) -> Iterator[tuple[str, int]]:
    """Landlock can only grant, so a folder that holds something hidden is granted entry by entry."""
    if path in hidden:
        return
    start = path.rstrip("/") + "/"
    within = [each for each in hidden if each.startswith(start)]
    if not within:
        yield path, _EXECUTE | _READ | _LIST
        return
    with contextlib.suppress(OSError), os.scandir(path) as entries:
        yield path, _LIST
        for entry in entries:
            if not entry.is_symlink():
                yield from _reading(entry.path, within)


def restrict_calls(code: bytes) -> int:
    """Returns the descriptor on which the filter asks about calls."""
    steps = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(steps))
    return call("syscall", seccomp.numbers()["seccomp"], _SET_FILTER, seccomp.NEW_LISTENER | _WAIT_KILLABLE, program)
