"""Cuts a change into the smallest pieces that can be taken back one by one: tokens where lines pair up, else lines."""

import difflib
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from thinktree.improving.source import files, languages
from thinktree.improving.source.files import Lines, Version
from thinktree.improving.source.tokens import is_comment, is_string, tokens

MOST_PAIRS = 2_500  # of old and new rows in a hunk, that are compared
LONGEST_ROW = 300  # tokens of a row that is compared
PROSE_LIKENESS = 0.4  # of two comments, say. That of code is the share of its tokens that is in common

Row = tuple[str, ...]  # the tokens of a line, or of several where a token spans them


class Piece(NamedTuple):
    path: str
    at: int  # its place among the file's parts
    old: str
    new: str
    hunk: int
    row: int  # the pieces of one row share this
    lines: range  # that it stands on in the new file, from 1
    place: str  # the function or the variable that it is in, if any
    is_dressing: bool  # by its looks, only comments or layout


Group = frozenset[Piece]


def grouped(pieces: Iterable[Piece], key: Callable[[Piece], Hashable]) -> list[Group]:
    """In the order of the files."""
    groups = defaultdict(list)
    for piece in sorted(pieces, key=lambda piece: (piece.path, piece.at)):
        groups[key(piece)].append(piece)
    return [frozenset(group) for group in groups.values()]


class Pieces:
    def __init__(self, start: Version, version: Version) -> None:
        """A file that is new, or emptied, is not cut."""
        self._version = version
        paths = [path for path in files.changed(start, version) if start.get(path) and version[path]]
        self._files = {path: _File(path, start[path], version[path]) for path in paths}
        self.all = [part for file in self._files.values() for part in file.parts if isinstance(part, Piece)]

    def version(self, kept: Collection[Piece]) -> Version:
        """The change with only these pieces."""
        return {**self._version, **{path: file.lines(set(kept)) for path, file in self._files.items()}}


class _File:
    def __init__(self, path: str, old: Lines, new: Lines) -> None:
        self.parts: list[str | Piece] = []  # text that both have, and pieces
        self._path, self._places = path, [_places(path, old), _places(path, new)]
        self._old_line = self._new_line = self._row = self._hunk = 0
        before, after = _rows(path, old), _rows(path, new)
        for tag, i, j, k, m in difflib.SequenceMatcher(None, before, after).get_opcodes():
            if tag == "equal":
                self._add(_text(before[i:j]), _text(after[k:m]))
            else:
                self._add_hunk(before[i:j], after[k:m])

    def lines(self, kept: Collection[Piece]) -> Lines:
        texts = [part if isinstance(part, str) else _side(part, kept) for part in self.parts]
        return tuple("".join(texts).split("\n")[:-1])

    def _add_hunk(self, old: Sequence[Row], new: Sequence[Row]) -> None:
        self._hunk += 1
        runs = list(_aligned(old, new))
        # Where code comes or goes, the lines about it may be indented otherwise for a reason.
        is_reshaped = any(not _is_prose(row) for gone, come in runs if not (gone and come) for row in (*gone, *come))
        for gone, come in runs:
            if gone and come:
                self._row += 1
                self._add_pair(gone[0], come[0], is_reshaped)
                continue
            for rows in _statements(gone or come, are_new=bool(come)):
                self._row += 1
                self._add(_text(rows) if gone else "", _text(rows) if come else "", all(map(_is_prose, rows)))

    def _add_pair(self, old: Row, new: Row, is_reshaped: bool) -> None:
        (old_indent, old_code, old_end), (new_indent, new_code, new_end) = _split(old), _split(new)
        self._add(old_indent, new_indent, not is_reshaped)
        for _, i, j, k, m in difflib.SequenceMatcher(None, old_code, new_code, autojunk=False).get_opcodes():
            gone, come = "".join(old_code[i:j]), "".join(new_code[k:m])
            is_dressing = _is_prose(old) or _bare(gone) == _bare(come)
            self._add(gone, come, is_dressing)
        self._add(old_end, new_end, is_dressing=True)
        self._add("\n", "\n")

    def _add(self, old: str, new: str, is_dressing: bool = False) -> None:
        if old == new:
            self.parts.append(old)
        else:
            was_there = bool(old.strip())
            text, first = (old, self._old_line) if was_there else (new, self._new_line)
            place = self._places[not was_there].get(first + text.rstrip().count("\n"), "")
            lines = range(self._new_line + 1, self._new_line + 2 + new.rstrip("\n").count("\n"))
            piece = Piece(self._path, len(self.parts), old, new, self._hunk, self._row, lines, place, is_dressing)
            self.parts.append(piece)
        self._old_line += old.count("\n")
        self._new_line += new.count("\n")


def _side(piece: Piece, kept: Collection[Piece]) -> str:
    return piece.new if piece in kept else piece.old


def _rows(path: str, lines: Lines) -> list[Row]:
    rows: list[list[str]] = [[]]
    for token in tokens(path, "".join(f"{line}\n" for line in lines)):
        rows[-1].append(token)
        if token == "\n":
            rows.append([])
    return [tuple(row) for row in rows if row]


def _text(rows: Sequence[Row]) -> str:
    return "".join(itertools.chain(*rows))


def _bare(text: str) -> str:
    return "".join(text.replace("'", '"').split())


def _split(row: Row) -> tuple[str, Row, str]:
    """Its indentation, its code, and the comment or the spaces at its end."""
    text = "".join(row[:-1])
    indent = text[: len(text) - len(text.lstrip(" \t"))]
    code = [token for token in (row[0][len(indent) :], *row[1:-1]) if token and token != "\n"]
    end = code.pop() if code and (is_comment(code[-1]) or code[-1].isspace()) else ""
    return indent, tuple(code), end


def _is_prose(row: Row) -> bool:
    """Whether it is empty, a comment or a docstring."""
    _, code, _ = _split(row)
    return not code or (len(code) == 1 and is_string(code[0]) and code[0].endswith(('"""', "'''")))


def _likeness(old: Row, new: Row) -> float:
    if _is_prose(old) or _is_prose(new):
        is_same_kind = _is_prose(old) == _is_prose(new) and [*map(bool, _split(old)[1:])] == [
            *map(bool, _split(new)[1:])
        ]
        return PROSE_LIKENESS if is_same_kind else 0.0
    if max(len(old), len(new)) > LONGEST_ROW:
        return 0.0
    before, after = [[_bare(token) for token in _split(row)[1] if token.strip()] for row in (old, new)]
    return difflib.SequenceMatcher(None, before, after, autojunk=False).ratio()


def _aligned(old: Sequence[Row], new: Sequence[Row]) -> Iterator[tuple[Sequence[Row], Sequence[Row]]]:
    """Pairs of rows that are alike, and between them runs of rows that only go, or only come."""
    places = itertools.product(range(len(old)), range(len(new))) if len(old) * len(new) <= MOST_PAIRS else ()
    likeness = {(i, k): _likeness(old[i], new[k]) for i, k in places}
    pairs: list[tuple[int, int]] = []
    for i, k in sorted(likeness, key=lambda pair: (-likeness[pair], abs(pair[0] - pair[1]))):
        if likeness[i, k] > 0 and all((i - j) * (k - m) > 0 for j, m in pairs):
            pairs.append((i, k))
    old_at = new_at = 0
    for i, k in [*sorted(pairs), (len(old), len(new))]:
        yield old[old_at:i], ()
        yield (), new[new_at:k]
        yield old[i : i + 1], new[k : k + 1]
        old_at, new_at = i + 1, k + 1


def _statements(rows: Sequence[Row], are_new: bool) -> Iterator[list[Row]]:
    """Each row of code with the comments above it. An old docstring stands alone, and new space stays with its code."""
    groups: list[list[Row]] = [[]]
    for row in rows:
        groups[-1].append(row)
        is_docstring = _is_prose(row) and _split(row)[1]
        if not _is_prose(row) or (is_docstring and not are_new):
            groups.append([])
    if len(groups) > 1 and not _text(groups[-1]).strip():
        last = groups.pop()
        groups[-1] += last
    return filter(None, groups)


def _places(path: str, lines: Lines) -> dict[int, str]:
    """By line, from 0, the name of the function or else the variable that it is in."""
    variables = [item for item in languages.outline(path, lines) if item.kind == "variable"]
    spans = [*((each.name, each.start, each.end) for each in variables), *languages.functions(path, lines)]
    return {line: name for name, start, end in spans for line in range(start, end)}
