"""A problem of `improve` names the files, one a line, and after an empty line the goal.

A first line that ends with a slash is the project's folder, so that a bench can have a project for each row.
"""

from pathlib import Path
from typing import NamedTuple

from thinktree.improving.source.files import Source, Version, read_sources


class Problem(NamedTuple):
    folder: Path  # of the project
    sources: dict[str, Source]  # the files that may change
    goal: str

    @classmethod
    def read(cls, text: str, folder: Path) -> "Problem":
        listed, _, goal = text.partition("\n\n")
        names = listed.split("\n")
        if names[0].endswith("/") and len(names) > 1:
            folder /= names.pop(0)
        folder = folder.resolve()
        return cls(folder, read_sources(folder, names), goal.strip())

    @property
    def start(self) -> Version:
        return {path: source.lines for path, source in self.sources.items()}

    @property
    def contents(self) -> dict[str, bytes]:
        return {path: source.data for path, source in self.sources.items()}
