"""What a command may see and do, as data. All that is not listed is withheld."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Mount(NamedTuple):
    """A file or folder of ours that the command finds at another path, or may write."""

    source: str
    path: str
    writable: bool = False


class Policy(NamedTuple):
    folder: str  # in which the command starts
    variables: Mapping[str, str]
    readable: Sequence[str] = ()  # paths that it finds where they are
    writable: Sequence[str] = ()  # and those that it may change too
    mounts: Sequence[Mount] = ()  # only for a platform that moves paths
    hidden: Sequence[str] = ()  # files and folders, within those, that it cannot read
    scratch: Mapping[str, int] = {}  # folders that start empty, with the bytes that each may hold
    network: bool = False
    program: str | None = None  # if it needs no other program: it then gets no /proc
    processes: int | None = None  # the most that such a program may have, with threads
