"""Reads a data set as people save it: JSON Lines, JSON, CSV, TSV or plain lines."""

import csv
import io
import itertools
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime.files import MEGABYTE, read_text

LARGEST = 500 * MEGABYTE
PROBLEM_COLUMNS = ("problem", "question", "prompt", "input", "puzzles")
TITLE_ROWS = 10  # that may stand above a table's header

_VALUE = re.compile(r"[^\s,]")


class Row(NamedTuple):
    where: str  # the file and line, for messages
    problem: str
    cells: dict[str, Any]  # by column name in lower case

    def text(self, *columns: str) -> str | None:
        """The first of these columns that the row fills."""
        values = (self.cells.get(_name(column)) for column in columns)
        return next((text for value in values if value is not None and (text := _text(value)).strip()), None)


def read_rows(
    path: str | os.PathLike[str], problem_column: str | None = None, needs: Sequence[str] = ()
) -> Iterator[Row]:
    """The rows of a file, each with a problem and a column for each of `needs`."""
    columns = (_name(problem_column),) if problem_column else PROBLEM_COLUMNS
    empty = True
    for place, cells in _records(Path(path), columns):
        row = Row(f"{path}, {place}", "", _as_cells(cells, f"{path}, {place}"))
        for wanted in (columns, *((_name(column),) for column in needs)):
            if not row.cells.keys() & set(wanted):
                raise _missing(row.where, wanted, row.cells)
        if (problem := row.text(*columns)) is None:
            raise InputError(f"{row.where}: the problem is empty. Fill it in, or delete the row.")
        empty = False
        yield row._replace(problem=problem)
    if empty:
        raise InputError(f"{path} has no rows.")


def _missing(where: str, wanted: Sequence[str], found: Iterable[str]) -> InputError:
    remedy = "Rename one" + (", or name it with --problem-column." if wanted == PROBLEM_COLUMNS else ".")
    return InputError(
        f"{where}: no column is named {' or '.join(wanted)}. Found: {clip(', '.join(found), 300)}. {remedy}"
    )


def _records(path: Path, columns: Sequence[str]) -> Iterator[tuple[str, Any]]:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise InputError(f"{path} is not a text file. Save it as CSV or JSON Lines.")
    text, suffix = read_text(path, LARGEST), path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or text.lstrip().startswith(('{"', "[{", "[\n", "{\n")):
        return _json(text, path)
    if table := _table(text, path, columns, must=suffix in (".csv", ".tsv")):
        return table
    return ((f"line {at}", line.strip()) for at, line in enumerate(text.split("\n"), 1) if line.strip())


def _json(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """One array, or values one after another: that covers JSON Lines, pretty-printed or not."""
    decoder, at, line = json.JSONDecoder(parse_float=str, parse_int=str, strict=False), 0, 1
    while start := _VALUE.search(text, at):
        line += text.count("\n", at, start.start())
        try:
            value, at = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Fix or delete the row."
            ) from None
        except RecursionError:
            raise InputError(f"{path}, line {line}: nested too deeply to be a row.") from None
        if (
            isinstance(value, dict)
            and len(value) == 1
            and isinstance(inner := next(iter(value.values())), list)
            and inner
            and isinstance(inner[0], dict)
        ):
            value = inner  # {"data": [...]}
        if isinstance(value, list) and not _is_crossword(value):
            yield from ((f"item {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"line {line}", value
        line += text.count("\n", start.start(), at)


def _table(text: str, path: Path, columns: Sequence[str], must: bool) -> Iterator[tuple[str, Any]] | None:
    """The rows under the first line that, split by some delimiter, names a problem column."""
    csv.field_size_limit(LARGEST)
    top = [(at, line) for at, line in enumerate(text[:100_000].split("\n")) if line.strip(" ,;\t")][: TITLE_ROWS + 1]
    headers = [
        (at, mark, [_name(cell) for cell in next(csv.reader([line], delimiter=mark, skipinitialspace=True))])
        for at, line in top
        for mark in ",;\t|"
    ]
    if found := [header for header in headers if set(header[2]) & set(columns)]:
        at, mark, names = max(found, key=lambda header: (sum(map(bool, header[2])) > 1, -header[0], len(header[2])))
        return _table_rows(text, path, at, mark, names)
    if must and headers:
        raise _missing(str(path), columns, max(headers, key=lambda header: len(header[2]))[2])
    return None


def _table_rows(text: str, path: Path, skip: int, mark: str, names: list[str]) -> Iterator[tuple[str, Any]]:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}, line {skip + 1}: two columns are named '{twice[0]}'. Rename one.")
    lines = itertools.islice(io.StringIO(text), skip + 1, None)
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
            if any(cell.strip() for cell in cells) and [_name(cell) for cell in cells] != names:
                yield f"line {line}", {name: cell for name, cell in itertools.zip_longest(names, cells) if name}
            line = skip + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: broken quotes ({error}). Close the quote, and double any inside it."
        ) from None


def _as_cells(record: Any, where: str) -> dict[str, Any]:
    if isinstance(record, str):
        return {"problem": record}
    if _is_crossword(record):
        return {"problem": "\n".join(record[0]), "target": "".join(record[1])}
    if not isinstance(record, dict):
        raise InputError(f'{where}: a row must be an object, as in {{"problem": "..."}}, or a string.')
    cells = {_name(name): value for name, value in record.items()}
    if "test" in cells and "entry_point" in cells:  # HumanEval
        cells.setdefault("target", f"{cells['test']}\n\ncheck({cells['entry_point']})\n")
    return cells


def _is_crossword(record: Any) -> bool:
    """Ten clues and 25 letters, as the Tree of Thoughts data has them."""
    shape = [len(part) if isinstance(part, list) else 0 for part in record] if isinstance(record, list) else []
    return shape == [10, 25] and all(isinstance(text, str) for part in record for text in part)


def _name(column: str) -> str:
    return "_".join(column.replace("-", " ").casefold().split())


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return (" " if all(item.isdigit() for item in value) else "\n").join(value)
    return value if isinstance(value, str) else json.dumps(value)
