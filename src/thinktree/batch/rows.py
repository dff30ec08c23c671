"""Reads the rows of a batch as they are, and makes a problem of each."""

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from thinktree.api.data import as_text, records, sheets, tables
from thinktree.api.data.tables import LARGEST, PROBLEM_COLUMNS, column_name
from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime.files import read_text

Cells = dict[str, Any]  # by the column's name as the file writes it

_FIELD = re.compile(r"\{\{|\}\}|\{([^{}\"'\n]+)\}")


class Template:
    """Text with {column} in it. With none given, a row's problem is its column of a usual name, or its only one."""

    def __init__(self, text: str | None) -> None:
        self._text = text
        self.columns = [column_name(name) for name in _FIELD.findall(text or "") if name]
        if text is not None and not self.columns:
            raise InputError('The template names no column. Put one in braces, as in --template "Which team? {body}".')

    def check(self, names: list[str], path: Path) -> None:
        known = [*map(column_name, names)]
        if missing := [name for name in self.columns if name not in known]:
            raise InputError(
                f"The template names {{{missing[0]}}}, and {path} has no such column. "
                f"It has: {clip(', '.join(names), 300)}."
            )
        if not self.columns:
            if not (usual := [name for name in PROBLEM_COLUMNS if name in known] or known * (len(known) == 1)):
                raise InputError(
                    f'Say what to ask of each row, as in --template "Which team? {{{names[0]}}}". '
                    f"The columns: {clip(', '.join(names), 300)}."
                )
            self._text, self.columns = f"{{{usual[0]}}}", usual[:1]

    def fill(self, cells: Cells) -> str:
        """Empty if all the cells that it names are."""
        texts = {column_name(name): "" if value is None else as_text(value) for name, value in cells.items()}
        if not any(texts.get(name, "").strip() for name in self.columns):
            return ""
        return _FIELD.sub(
            lambda field: texts.get(column_name(field[1]), "") if field[1] else field[0][0], self._text or ""
        )


class Rows:
    """Can be gone through again and again."""

    def __init__(self, path: Path, template: Template, encoding: str | None) -> None:
        self._path, self._wanted, self.mark = path, template.columns or PROBLEM_COLUMNS, ","
        self._suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        self._text = "" if self._suffix in (".parquet", *sheets.SPREADSHEETS) else read_text(path, LARGEST, encoding)

    def __iter__(self) -> Iterator[Cells]:
        path, text = self._path, self._text
        if self._suffix == ".parquet":
            yield from (cells for _, cells in sheets.parquet(path, LARGEST))
        elif self._suffix in sheets.SPREADSHEETS:
            yield from self._sheet()
        elif records.is_json(self._suffix, text):
            for place, value in records.of_json(text, path, json.JSONDecoder(strict=False)):
                if not isinstance(value, dict | str):
                    raise InputError(f'{path}, {place}: a row must be an object, as in {{"body": "..."}}, or a string.')
                yield {"problem": value} if isinstance(value, str) else value
        elif self._suffix in (".csv", ".tsv") and (header := tables.find_header(text, self._wanted)):
            self.mark = header.mark
            names = _unique(
                next(
                    csv.reader([text[:200_000].split("\n")[header.line]], delimiter=header.mark, skipinitialspace=True)
                )
            )
            yield from (cells for _, cells in tables.rows_under(text, path, header.line, header.mark, names))
        else:
            yield from ({"problem": line.strip()} for line in io.StringIO(text) if line.strip())

    def _sheet(self) -> Iterator[Cells]:
        """The first sheet that has the template's columns, with its numbers and dates as such."""
        books = [
            (rows, tables.find_header(sheets.as_csv(rows[:20]), self._wanted, ","))
            for rows in sheets.cells(self._path, LARGEST).values()
        ]
        found = [(rows, header) for rows, header in books if header]
        for rows, header in sorted(found, key=lambda each: not {*each[1].names} & {*self._wanted})[:1]:
            names = _unique([str(cell) for cell in rows[header.line]])
            for row in rows[header.line + 1 :]:
                if any(cell != "" for cell in row):
                    values = (int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row)
                    yield {name: value for name, value in zip(names, values, strict=False) if name}


def _unique(names: list[str]) -> list[str]:
    """A column with no name, such as an index that pandas wrote, gets one. Empty ones at the end are dropped."""
    last = max((at for at, name in enumerate(names) if name.strip()), default=0)
    return [name.strip() or f"column {at}" for at, name in enumerate(names[: last + 1], 1)]
