"""Reads a data set as people save it: JSON Lines, JSON, a table, or plain lines."""

import itertools
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.core.answers.comparing import ANY_OF
from thinktree.core.errors import InputError
from thinktree.data import delimited, layouts, parquet, records, sheets, tables
from thinktree.data.tables import LARGEST, PROBLEM_COLUMNS, Wanted, column_name, missing
from thinktree.runtime.files import read_bytes, read_text


class Row(NamedTuple):
    where: str  # the file and line, for messages
    problem: str
    cells: dict[str, Any]  # by column name in lower case
    arranged: layouts.Arranged | None = None

    def target(self, column: str | None, alternatives: bool = False) -> str | None:
        """From a column that the user named, else from the usual ones. A list may hold right `alternatives`."""
        value = self.cells.get(column_name(column)) if column else self.arranged and self.arranged.target
        if column and self.arranged and column_name(column) in self.arranged.used:
            value = self.arranged.target  # an option's index is its letter by now
        if alternatives and isinstance(value, list) and len(value) > 1 and not "".join(map(str, value)).isdigit():
            return json.dumps({ANY_OF: [*map(as_text, value)]}, ensure_ascii=False)
        return None if value is None or not (text := as_text(value)).strip() else text

    def text(self, *columns: str) -> str | None:
        """The first of these columns that the row fills."""
        values = (self.cells.get(column_name(column)) for column in columns)
        return next((text for value in values if value is not None and (text := as_text(value)).strip()), None)


def read_rows(
    path: str | os.PathLike[str],
    problem_column: str | None = None,
    needs: Sequence[str] = (),
    encoding: str | None = None,
) -> Iterator[Row]:
    """The rows of a file, each with a problem and a column for each of `needs`."""
    columns = (column_name(problem_column),) if problem_column else PROBLEM_COLUMNS
    found = _records(Path(path), Wanted(columns, {"target", "answer", *map(column_name, needs)}), encoding)
    rows = arranged(((f"{path}, {place}", cells) for place, cells in found), problem_column, needs)
    if (first := next(rows, None)) is None:
        raise InputError(f"{path} has no rows.")
    yield from itertools.chain([first], rows)


def arranged(found: Iterable[tuple[str, Any]], problem_column: str | None, needs: Sequence[str] = ()) -> Iterator[Row]:
    """Rows from records and their places, each with the whole of its problem."""
    columns = (column_name(problem_column),) if problem_column else PROBLEM_COLUMNS
    rows = (Row(where, "", _as_cells(record, where)) for where, record in found)
    sample = list(itertools.islice(rows, 1))
    if sample and layouts.options_of(sample[0].cells, "question"):
        sample += itertools.islice(rows, tables.SAMPLE_ROWS)
    first_index = layouts.first_index([row.cells for row in sample])
    for row in itertools.chain(sample, rows):
        others = () if problem_column else layouts.QUESTIONS
        for wanted in (columns, *((column_name(column),) for column in needs)):
            if not row.cells.keys() & {*wanted, *(others if wanted is columns else ())}:
                raise missing(row.where, wanted, row.cells)
        if (column := next((name for name in (*columns, *others) if row.text(name)), None)) is None:
            raise InputError(f"{row.where}: the problem is empty. Fill it in, or delete the row.")
        whole = layouts.arrange(row.cells, column, row.text(column) or "", first_index)
        yield row._replace(problem=whole.problem, arranged=whole)


def _records(path: Path, wanted: Wanted, encoding: str | None) -> Iterator[tuple[str, Any]]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".parquet":
        return parquet.records(read_bytes(path, LARGEST), path, LARGEST)
    if suffix in sheets.SPREADSHEETS:
        return tables.of_sheets(sheets.sheets(path, LARGEST), path, wanted)
    text = delimited.unfenced(read_text(path, LARGEST, encoding))
    if records.is_json(suffix, text):  # numbers stay as they are written
        return records.of_json(
            text, path, json.JSONDecoder(parse_float=str, parse_int=str, strict=False), wanted.problems
        )
    if table := tables.of_text(text, path, wanted, must=suffix in (".csv", ".tsv")):
        return table
    return ((f"line {at}", line.strip()) for at, line in enumerate(text.split("\n"), 1) if line.strip())


def _as_cells(record: Any, where: str) -> dict[str, Any]:
    if isinstance(record, str):
        return {"problem": record}
    if records.is_crossword(record):
        return {"problem": "\n".join(record[0]), "target": "".join(record[1])}
    if not isinstance(record, dict):
        raise InputError(f'{where}: a row must be an object, as in {{"problem": "..."}}, or a string.')
    return {column_name(str(name)): value for name, value in record.items()}


def as_text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return (" " if all(item.isdigit() for item in value) else "\n").join(value)
    return value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)
