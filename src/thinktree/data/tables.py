"""Finds a table's header, and reads the rows under it."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.core.errors import InputError
from thinktree.core.text import clip, printable
from thinktree.data import delimited, layouts
from thinktree.data.numerals import Numerals
from thinktree.runtime.files import MEGABYTE

LARGEST = 500 * MEGABYTE
PROBLEM_COLUMNS = ("problem", "question", "prompt", "input", "puzzles")
TITLE_ROWS = 10  # that may stand above a table's header
SAMPLE_ROWS = 2000  # that show how a table writes its numbers


class Wanted(NamedTuple):
    problems: Sequence[str]  # names that the problem's column may have
    answers: Collection[str]  # of columns whose numbers are compared


class Header(NamedTuple):
    line: int  # from 0
    mark: str  # between cells
    names: list[str]
    first: bool  # no text stands above it
    cells: list[str]  # the names as they are written
    text: str

    @property
    def end(self) -> int:
        """The line after it, from 0. A header may hold line breaks."""
        return self.line + len(list(delimited.lines(self.text)))


def of_text(text: str, path: Path, wanted: Wanted, must: bool) -> Iterator[tuple[str, Any]] | None:
    """None if the text is plain lines, unless it `must` be a table."""
    header = find_header(text, wanted.problems)
    if must and header and not set(header.names) & set(wanted.problems):
        for mark in ",\t;":
            lines = csv.reader(io.StringIO(text), delimiter=mark)
            if names := layouts.header_for([row for row in itertools.islice(lines, TITLE_ROWS) if any(row)]):
                header = Header(0, mark, names, True, names, "")
    is_table = must or (header and _heads_a_table(text, header, wanted.problems))
    return _table(text, path, header, wanted) if is_table else None


def of_sheets(texts: dict[str, str], path: Path, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    headers = {name: header for name, text in texts.items() if (header := find_header(text, wanted.problems, ","))}
    tables = [name for name, header in headers.items() if set(header.names) & set(wanted.problems)]
    if len(tables) > 1:
        raise InputError(f"{path} has problems on several sheets: {clip(', '.join(tables), 300)}. Save one alone.")
    name = next(iter(tables or headers), "")
    return _table(texts.get(name, ""), path, headers.get(name), wanted)


def find_header(text: str, columns: Sequence[str], marks: str = ",;\t|") -> Header | None:
    """The first line that, split by some delimiter, names a problem column. Else the one with the most cells."""
    csv.field_size_limit(LARGEST)
    headers = []
    for mark in marks:
        filled = (record for record in delimited.top(text, mark) if record.text.strip(' ,;\t"\r\n'))
        for at, record in enumerate(itertools.islice(filled, TITLE_ROWS + 1)):
            names = [*map(column_name, record.cells)]
            headers.append(Header(record.line - 1, mark, names, at == 0, record.cells, record.text))
    best = _likeliest(sorted(headers, key=lambda header: header.line), columns)
    lone = [header for header in headers if header.first and len(header.names) == 1 and header.names[0] in columns]
    if lone and best and not best.first and not _heads_a_table(text, best, columns):
        return lone[0]  # no title, then, but the only column, one of whose rows holds its name
    return best


def header_row(rows: Sequence[Sequence[Any]], columns: Sequence[str]) -> int | None:
    """The place of the header among the rows of a sheet."""
    texts = ((at, [*map(str, row)]) for at, row in enumerate(rows))
    top = itertools.islice(((at, row) for at, row in texts if any(map(str.strip, row))), TITLE_ROWS + 1)
    headers = [Header(at, "", [column_name(cell) for cell in row if cell], False, row, "") for at, row in top]
    header = _likeliest(headers, columns)
    return header.line if header else None


def _likeliest(headers: list[Header], columns: Sequence[str]) -> Header | None:
    if found := [header for header in headers if set(header.names) & set(columns)]:
        return max(found, key=lambda header: (sum(map(bool, header.names)) > 1, -header.line, len(header.names)))
    return max(headers, key=lambda header: len(header.names), default=None)


def _heads_a_table(text: str, header: Header, columns: Sequence[str]) -> bool:
    """A plain line may hold the word 'question' too. Under a header, most lines have as many cells."""
    if not set(header.names) & set(columns):
        return False
    if len(header.names) == 1:
        return header.first
    lines = itertools.islice(delimited.lines(text[:100_000]), header.end, None)
    widths = [len(cells) for cells in csv.reader(lines, delimiter=header.mark, skipinitialspace=True) if any(cells)]
    return 2 * widths.count(len(header.names)) > len(widths) or (header.first and min(widths, default=2) > 1)


def _table(text: str, path: Path, header: Header | None, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    if header is None:
        return
    if not set(header.names) & set(wanted.problems):
        raise missing(str(path), wanted.problems, header.names)
    rows, answers = _rows_under(text, path, header), set(header.names) & set(wanted.answers) - set(wanted.problems)
    first = list(itertools.islice(rows, SAMPLE_ROWS))
    numerals = Numerals([(cells[name] or "").strip() for _, cells in first for name in answers], header.mark == ";")
    for place, cells in itertools.chain(first, rows):
        yield place, cells | {name: numerals.plain(cells[name], f"{path}, {place}") for name in answers if cells[name]}


def _rows_under(text: str, path: Path, header: Header) -> Iterator[tuple[str, Any]]:
    """A header that comes again, as where two files were joined, is no problem to solve."""
    names = header.names
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}, line {header.line + 1}: two columns are named '{twice[0]}'. Rename one.")
    dialect = delimited.dialect_of(text, path, header.end, header.mark, len(names), header.text)
    for line, cells, _ in delimited.body(text, path, header.end, dialect, len(names)):
        if any(cell.strip() for cell in cells) and [*map(column_name, cells)] != names:
            yield f"line {line}", {name: cell for name, cell in itertools.zip_longest(names, cells) if name}


def missing(where: str, wanted: Sequence[str], found: Iterable[str]) -> InputError:
    remedy = "Rename one" + (", or name it with --problem-column." if wanted == PROBLEM_COLUMNS else ".")
    return InputError(
        f"{where}: no column is named {' or '.join(wanted)}. Found: {clip(', '.join(found), 300)}. {remedy}"
    )


def column_name(column: str) -> str:
    return "_".join(column.replace("-", " ").casefold().split())


def csv_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(value, str) or re.fullmatch(r"-[\d.,]+(?:[eE][-+]?\d+)?%?", value):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\n")) else text
