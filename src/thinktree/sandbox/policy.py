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
    mounts: Sequence[Mount] = ()
    hidden: Sequence[str] = ()  # files and folders, within those, that it cannot read
    scratch: Mapping[str, int] = {}  # empty folders in memory, with their sizes in bytes
    network: bool = False
    program: str | None = None  # if it needs no other program: it then gets no /proc, and never runs as root
