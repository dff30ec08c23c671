"""The code blocks of a reply. Unlike in Markdown, a block may hold a file that has fences of its own."""

import re
from typing import NamedTuple

from thinktree.improving.edits.fragments import is_prose, likeness
from thinktree.improving.source.files import Lines, Version

MOST = 50  # blocks that are read

_OPENING = re.compile(r"( *)(?:(`{3,}|~{3,})([^`]*)|(.*[^`])(`{3,})([\w+#-]*))")
_NUMBER = re.compile(r"\s*(\d+)(?: ?[|:] ?|\t|$)")


class Block(NamedTuple):
    lines: Lines
    label: str  # the last lines before its fence
    tag: str  # the words on the fence
    closed: bool


def read(version: Version, reply: str) -> tuple[list[Block], str]:
    """The blocks, and the prose around them."""
    lines = reply.split("\n")
    blocks: list[Block] = []
    prose: list[str] = []
    at = since = 0
    while at < len(lines) and len(blocks) < MOST:
        opening = _OPENING.fullmatch(lines[at].rstrip())
        if not opening:
            prose.append(lines[at])
            at += 1
            continue
        prose.append(opening[4] or "")
        fence, tag = opening[2] or opening[5], opening[3] or opening[6] or ""
        rest = [line.removeprefix(opening[1]) for line in lines[at + 1 :]]
        end = _closing(version, rest, fence)
        body = rest[:end]
        if end is not None and not rest[end].lstrip().startswith(fence):  # it closes at the end of its last line
            body.append(rest[end].rstrip().removesuffix(fence))
        while end is None and body and not body[-1].strip():
            body.pop()
        if "".join(body).strip():
            label = "\n".join([line.strip() for line in prose[since:] if line.strip()][-3:])
            blocks.append(Block(_without_numbers(version, tuple(body)), label, tag.strip(), end is not None))
        at, since = len(lines) if end is None else at + end + 2, len(prose)
    return blocks, "\n".join(prose)


def _closing(version: Version, lines: list[str], fence: str) -> int | None:
    fences = [at for at, line in enumerate(lines) if re.match(f" {{0,3}}{fence}", line)]
    if not fences:
        return next((at for at, line in enumerate(lines) if line.rstrip().endswith(fence)), None)
    nesting = [each for each in version.values() if any(line.lstrip().startswith(fence) for line in each)]
    opens_another = lines[fences[0]].strip(" `~") or "".join(lines[: fences[0]]).rstrip().endswith(":")
    if not nesting and not (opens_another and len(fences) > 2 and all(map(is_prose, version))):
        return fences[0]
    # Inner fences come in pairs, and a fence with text right under it is likelier to open a block.
    bare = [at for at in fences[::2] if not lines[at].strip(" `~")]
    ends = [at for at in bare if not "".join(lines[at + 1 : at + 2]).strip()] or bare
    files = nesting or version.values()
    return max(ends[:MOST], key=lambda end: max(likeness(file, lines[:end]) for file in files), default=None)


def _without_numbers(version: Version, lines: Lines) -> Lines:
    """Without a number before each line, unless a file has such."""
    marks = [found for found in map(_NUMBER.match, lines) if found]
    numbers = [int(found[1]) for found in marks]
    if len(marks) < max(len(lines), 2) or numbers != [*range(numbers[0], numbers[0] + len(lines))]:
        return lines
    if any(file and _NUMBER.match(file[0]) for file in version.values()):
        return lines
    return tuple(line[found.end() :] for line, found in zip(lines, marks, strict=True))
