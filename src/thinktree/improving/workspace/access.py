"""What the user lets a command have, beyond the project, the system and the toolchains."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from thinktree.core.errors import InputError
from thinktree.runtime.files import user_path
from thinktree.sandbox import toolchains

_SCRIPTS = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".rb", ".pl", ".php", ".lua", ".R", ".awk", ".jar"}


class Access(NamedTuple):
    variables: Sequence[str] = ()
    paths: Sequence[Path] = ()
    network: bool = False
    programs: Sequence[Path] = ()  # that the commands name


def readable_paths(names: Iterable[str], folder: Path) -> list[Path]:
    """Those of --read."""
    paths = [Path(os.path.normpath(folder.resolve() / user_path(name))) for name in names]
    for path in paths:
        if not os.access(path, os.R_OK):
            raise InputError(f"--read names {path}, which does not exist or cannot be read. Check the path.")
    return paths


def programs_in(commands: Iterable[str | Sequence[str]], folder: Path) -> list[Path]:
    """The programs and scripts outside the project that the commands name, with what they are installed with."""
    found = list[Path]()
    for command in commands:
        line = command if isinstance(command, str) else shlex.join(command)
        for forms in re.findall(r"""'([^']*)'|"([^"]*)"|([^\s'";|&<>()=]+)""", line):
            path = Path(os.path.normpath(folder / user_path("".join(forms))))
            if path.is_relative_to(folder) or not (os.access(path, os.R_OK) and path.is_file()):
                continue
            if path.parent.name == "bin":
                found += toolchains.programs([path.parent])
            elif path.suffix in _SCRIPTS or os.access(path, os.X_OK):
                found.append(path)
    return found
