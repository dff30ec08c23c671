"""Applies a reply to a version: search-and-replace blocks, unified diffs, whole files, or single definitions."""

import contextlib
import difflib
import posixpath
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from thinktree.core.errors import Illegal
from thinktree.core.text import Block, blocks
from thinktree.tasks.edit import python
from thinktree.tasks.edit.files import Lines, Version

PART = "Part of"  # before a block, it says that the block is not the whole file

_REPLACE = re.compile(r"(?ms)^[ \t]*<{5,9} ?SEARCH[ \t]*\n(.*?)^[ \t]*={5,9}[ \t]*\n(.*?)^[ \t]*>{5,9} ?REPLACE")
_PATH = re.compile(r"[\w./-]*\w\.[A-Za-z]\w{0,4}\b(?!\()")
_ELISION = re.compile(
    r"(?im)^\W*\.\.\..*\b(?:rest|unchanged|existing|same|remain\w*|not shown)\b"
    r"|^\W+(?:the )?rest of (?:the )?(?:code|file)"
)


class _Hunk(NamedTuple):
    label: str  # text that may name its file
    old: Lines
    new: Lines
    near: int | None = None  # the line at which it says that it begins


def edited(version: Version, reply: str) -> Version:
    reply, new = reply.replace("\r\n", "\n"), dict(version)
    holds_diffs = any(line.startswith(("@@ ", "<<<<<")) for lines in version.values() for line in lines)
    hunks = (
        []
        if holds_diffs and len(blocks(reply)) == 1 and "SEARCH" not in reply
        else [*_replacements(reply)] or [*_diff(reply)]
    )
    for hunk in hunks:
        path = _named(version, hunk.label)
        if (
            not path
            and (other := _other_file(hunk.label))
            and not any(_places(lines, hunk.old) for lines in new.values())
        ):
            raise Illegal(f"it edits {other}, which may not change")
        fitting = [path] if path else [each for each in new if _places(new[each], hunk.old)] or [*new][:1]
        if len(fitting) > 1:
            raise Illegal("it does not say which file it edits")
        new[fitting[0]] = _replaced(new[fitting[0]], hunk)
    for path, block in () if hunks else _assigned(version, reply):
        new[path] = _rewritten(path, new[path], block)
    if new == version:
        raise Illegal("it changes nothing")
    return new


def _split(text: str) -> Lines:
    return tuple(text.removesuffix("\n").split("\n")) if text else ()


def _replacements(reply: str) -> Iterator[_Hunk]:
    end, label = 0, ""
    for found in _REPLACE.finditer(reply):
        above = [line for line in reply[end : found.start()].split("\n") if line.strip("`~ ")][-2:]
        label = "\n".join(above) if any(map(_PATH.search, above)) else label or "\n".join(above)
        yield _Hunk(label, _split(found[1]), _split(found[2]))
        end = found.end()


def _diff(reply: str) -> Iterator[_Hunk]:
    """Models miscount lines, so a hunk ends where its marks do."""
    label = ""
    pattern = r"(?m)^\+\+\+ (.+)|^(?:@@(?: -(\d{1,9}))?.*|```diff)\n((?:(?!--- .*\n\+\+\+ )(?:[-+ \\].*|)(?:\n|\Z))*)"
    for found in re.finditer(pattern, reply):
        label, body = found[1] or label, _split((found[3] or "").rstrip("\n"))
        old, new = (tuple(line[1:] for line in body if line[:1] in (" ", "", sign)) for sign in "-+")
        if old != new:
            yield _Hunk(label, old, new, int(found[2]) - bool(old) if found[2] else None)


def _named(version: Version, label: str) -> str | None:
    """The file that the label names last, by its path or else by a name that only it has."""
    for tail in (str, posixpath.basename):
        ends = {
            p: m.end() for p in version for m in re.finditer(rf"(?<![\w.-]){re.escape(tail(p))}(?![\w/]|\.\w)", label)
        }
        last = [path for path in ends if ends[path] == max(ends.values())]
        if len({*map(tail, last)}) == len(last) > 0:
            return max(last, key=len)
    return None


def _other_file(label: str) -> str | None:
    """A file's name, where the label is little else."""
    found = _PATH.findall(label)
    return found[-1] if found and len(label.split()) <= 4 else None


def _places(lines: Lines, old: Lines) -> list[int]:
    """Where the lines stand: exactly, or else but for their white space."""
    for form in (str, str.strip):
        have, want = [*map(form, lines)], [*map(form, old)]
        if found := [at for at, line in enumerate(have) if want[:1] == [line] and have[at : at + len(want)] == want]:
            return found
    return []


def _replaced(lines: Lines, hunk: _Hunk) -> Lines:
    old, new, near = hunk[1:]
    if not old:
        at = len(lines) if near is None else near
        return (*lines[:at], *new, *lines[at:])
    places = _places(lines, old)
    if not places and (text := "\n".join(lines)).count(piece := "\n".join(old)) == 1:  # part of a line
        return _split(text.replace(piece, "\n".join(new)) + "\n")
    if not places or (len(places) > 1 and near is None):
        raise Illegal(f"the lines that it replaces {'stand in several places' if places else 'are not in the file'}")
    at = min(places, key=lambda place: abs(place - (near or 0)))
    there = lines[at : at + len(old)]
    if there != old:  # the file's own white space stands
        own = dict(zip(old, there, strict=True))
        said, real = next(((_indent(a), _indent(b)) for a, b in own.items() if a.strip()), ("", ""))
        new = tuple(own.get(line) or (real + line.removeprefix(said) if line.strip() else line) for line in new)
    return (*lines[:at], *new, *lines[at + len(old) :])


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]


def _assigned(version: Version, reply: str) -> Sequence[tuple[str, Block]]:
    """Each block with its file. Blocks that show a command, its output or the old code belong to none."""
    found = blocks(reply)
    if outer := re.fullmatch(r"(?s)([^`]*)(`{3,})[^\n`]*\n(.*)\n\2\s*", reply):
        nests = any(line.lstrip().startswith("```") for lines in version.values() for line in lines)
        found = [Block(outer[3], outer[1])] if nests and len(version) == 1 else found
    if not found:
        raise Illegal("it has no code block")
    if len(found) == 1 == len(version) and (_named(version, found[0].label) or not _other_file(found[0].label)):
        return [(next(iter(version)), found[0])]
    pairs = []
    for block in found[:50]:
        likeness = {path: _likeness(path, lines, block.code) for path, lines in version.items()}
        path = _named(version, block.label) or _named(version, "".join(re.findall(r"\A(?:#|//) *\S+\n", block.code)))
        if not path and not _other_file(block.label) and max(likeness.values()) > 0.3:
            path = max(likeness, key=likeness.__getitem__)
        if (
            path
            and (likeness[path] > 0.1 or len(block.label.split()) <= 4)
            and block.code not in "\n".join(version[path])
        ):
            pairs.append((path, block))
    if not pairs and (other := _other_file(found[0].label)) and not _named(version, other):
        raise Illegal(f"it edits {other}, which may not change")
    return pairs


def _likeness(path: str, lines: Lines, code: str) -> float:
    if path.endswith(".py") and python.definitions(_split(textwrap.dedent(code))).keys() & python.short_names(lines):
        return 1.0
    old, new = (re.findall(r"\w+", text[:20_000]) for text in ("\n".join(lines), code))
    return difflib.SequenceMatcher(None, old, new).ratio()


def _rewritten(path: str, lines: Lines, block: Block) -> Lines:
    new = _split(block.code + "\n")
    if re.fullmatch(rf"(?:#|//) *{re.escape(path)}", new[0]) and new[:1] != lines[:1]:
        new = new[1:]
    is_part = block.label.startswith(PART) or len(_ELISION.findall(block.code)) > len(
        _ELISION.findall("\n".join(lines))
    )
    if path.endswith(".py") and (is_part or python.is_excerpt(lines, new)):
        with contextlib.suppress(LookupError):
            if (spliced := python.spliced(lines, new)) != lines or is_part:
                return spliced
    if not is_part:
        return new
    starts, ends = _places(lines, new[:1]), _places(lines, new[-1:])
    if len(starts) != 1 or _ELISION.search(block.code) or not (ends := [end for end in ends if end >= starts[0]]):
        raise Illegal("it gives part of a file, and does not show which")
    end = min(ends, key=lambda end: abs(end + 1 - starts[0] - len(new)))
    return (*lines[: starts[0]], *new, *lines[end + 1 :])
