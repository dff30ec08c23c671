"""Finds a table's header, and reads the rows under it."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.api.data import layouts
from thinktree.api.data.numerals import Numerals
from thinktree.core.errors import InputError
from thinktree.core.text import clip, printable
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


def of_text(text: str, path: Path, wanted: Wanted, must: bool) -> Iterator[tuple[str, Any]] | None:
    """None if the text is plain lines, unless it `must` be a table."""
    header = find_header(text, wanted.problems)
    if must and header and not set(header.names) & set(wanted.problems):
        for mark in ",\t;":
            lines = csv.reader(io.StringIO(text), delimiter=mark)
            if names := layouts.header_for([row for row in itertools.islice(lines, TITLE_ROWS) if any(row)]):
                header = Header(-1, mark, names, True)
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
    top = [(at, line) for at, line in enumerate(text[:100_000].split("\n")) if line.strip(" ,;\t")][: TITLE_ROWS + 1]
    headers = [
        Header(
            at,
            mark,
            [*map(column_name, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))],
            at == top[0][0],
        )
        for at, line in top
        for mark in marks
    ]
    if found := [header for header in headers if set(header.names) & set(columns)]:
        return max(found, key=lambda header: (sum(map(bool, header.names)) > 1, -header.line, len(header.names)))
    return max(headers, key=lambda header: len(header.names), default=None)


def _heads_a_table(text: str, header: Header, columns: Sequence[str]) -> bool:
    """A plain line may hold the word 'question' too. Under a header, most lines have as many cells."""
    if not set(header.names) & set(columns):
        return False
    if len(header.names) == 1:
        return header.first
    lines = text[:100_000].split("\n")[header.line + 1 :]
    widths = [len(cells) for cells in csv.reader(lines, delimiter=header.mark, skipinitialspace=True) if any(cells)]
    return 2 * widths.count(len(header.names)) > len(widths) or (header.first and min(widths, default=2) > 1)


def _table(text: str, path: Path, header: Header | None, wanted: Wanted) -> Iterator[tuple[str, Any]]:
    if header is None:
        return
    if not set(header.names) & set(wanted.problems):
        raise missing(str(path), wanted.problems, header.names)
    rows, answers = rows_under(text, path, *header[:3]), set(header.names) & set(wanted.answers) - set(wanted.problems)
    first = list(itertools.islice(rows, SAMPLE_ROWS))
    numerals = Numerals([(cells[name] or "").strip() for _, cells in first for name in answers], header.mark == ";")
    for place, cells in itertools.chain(first, rows):
        yield place, cells | {name: numerals.plain(cells[name], f"{path}, {place}") for name in answers if cells[name]}


def rows_under(text: str, path: Path, skip: int, mark: str, names: list[str]) -> Iterator[tuple[str, Any]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}, line {skip + 1}: two columns are named '{twice[0]}'. Rename one.")
    lines, plain = itertools.islice(_lines(text), skip + 1, None), [*map(column_name, names)]
    reader, line = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=True), skip + 2
    try:
        for cells in reader:
            if len(names) == 1 < len(cells):
                cells = [mark.join(cells)]  # one column needs no quotes
            if any(cell.strip() for cell in cells[len(names) :]):
                raise InputError(
                    f"{path}, line {line}: {len(cells)} cells under {len(names)} columns. "
                    f"Put quotes around text that holds '{mark}'."
                )
            if any(cell.strip() for cell in cells) and [*map(column_name, cells)] != plain:
                yield f"line {line}", {name: cell for name, cell in itertools.zip_longest(names, cells) if name}
            line = skip + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: broken quotes ({error}). Close the quote, and double any inside it."
        ) from None


def missing(where: str, wanted: Sequence[str], found: Iterable[str]) -> InputError:
    remedy = "Rename one" + (", or name it with --problem-column." if wanted == PROBLEM_COLUMNS else ".")
    return InputError(
        f"{where}: no column is named {' or '.join(wanted)}. Found: {clip(', '.join(found), 300)}. {remedy}"
    )


def column_name(column: str) -> str:
    return "_".join(column.replace("-", " ").casefold().split())


def csv_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets the apostrophe that keeps it text."""
    if not isinstance(value, str) or re.fullmatch(r"-[\d.,]+", value):
        return value
    text = printable(value)
    return "'" + text if text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\n")) else text


def _lines(text: str) -> Iterator[str]:
    """Without the copy, four times its size, that `StringIO` would make."""
    return (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
