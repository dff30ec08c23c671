"""Writes the rows of a batch. Text stays text: a spreadsheet must not run it."""

import csv
import datetime
import itertools
import json
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.api.data import as_text
from thinktree.api.data.tables import csv_cell
from thinktree.batch.rows import Cells
from thinktree.core.errors import InputError, StoreError, require
from thinktree.core.text import well_formed

SHEET_ROWS, SHEET_CHARACTERS = 1_048_575, 32_767


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Callable[[], Iterator[Cells]]
    mark: str  # between the cells of a CSV file


def check_form(out: Path, rows: int) -> None:
    if (suffix := out.suffix.lower()) not in _WRITERS:
        raise InputError(f"Cannot tell how to write {out}. End its name with one of {', '.join(_WRITERS)}.")
    if suffix == ".parquet":
        require("parquet", "A Parquet file", "pyarrow")
    if suffix == ".xlsx" and rows > SHEET_ROWS:
        raise InputError(f"A spreadsheet holds {SHEET_ROWS:,} rows, and there are {rows:,}. Write CSV or Parquet.")


def write(out: Path, table: Table) -> None:
    """All at once, or not at all."""
    draft = out.with_name(f".{out.name}.{os.getpid()}.draft")
    try:
        _WRITERS[out.suffix.lower()](draft, table._replace(mark="\t") if out.suffix.lower() == ".tsv" else table)
        draft.replace(out)
    except OSError as error:
        raise StoreError(
            f"Cannot write {out}: {error.strerror}. The answers are safe: close it or make room, and run this again."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def _csv(path: Path, table: Table) -> None:
    plain = all(str(row).isascii() for row in table.rows())  # else a mark tells Excel that it is UTF-8
    with path.open("w", encoding="utf-8" if plain else "utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, delimiter=table.mark)
        writer.writerow(map(csv_cell, table.columns))
        writer.writerows([csv_cell(_flat(row.get(name))) for name in table.columns] for row in table.rows())


def _jsonl(path: Path, table: Table) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in table.rows())


def _xlsx(path: Path, table: Table) -> None:
    import xlsxwriter

    options = {
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "remove_timezone": True,
        "default_date_format": "yyyy-mm-dd",
    }
    with path.open("wb") as file, xlsxwriter.Workbook(file, options) as book:
        sheet, moment = book.add_worksheet(), book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        for at, row in enumerate(itertools.chain([{name: name for name in table.columns}], table.rows())):
            for place, value in enumerate(_flat(row.get(name)) for name in table.columns):
                if isinstance(value, str) or (isinstance(value, int) and abs(value) >= 10**15):
                    if sheet.write_string(at, place, well_formed(str(value))):
                        logging.getLogger("thinktree").warning(
                            f"A cell holds {SHEET_CHARACTERS:,} characters, so longer text is cut."
                        )
                else:
                    sheet.write(
                        at, place, value, moment if isinstance(value, datetime.datetime | datetime.time) else None
                    )


def _parquet(path: Path, table: Table) -> None:
    """A column whose values are of several types becomes text."""
    import pyarrow.parquet  # type: ignore[import-untyped, unused-ignore]

    def chunks() -> Iterator[list[Cells]]:
        rows = table.rows()
        return iter(lambda: [*itertools.islice(rows, 4096)], [])

    kinds, mixed = dict.fromkeys(table.columns, pyarrow.null()), set[str]()
    for chunk, name in ((chunk, name) for chunk in chunks() for name in table.columns if name not in mixed):
        try:
            both = [
                pyarrow.schema({name: kind})
                for kind in (kinds[name], pyarrow.array([row.get(name) for row in chunk]).type)
            ]
            kinds[name] = pyarrow.unify_schemas(both, promote_options="permissive").types[0]
        except (pyarrow.ArrowException, OverflowError, UnicodeError):
            kinds[name], mixed = pyarrow.string(), mixed | {name}
    with pyarrow.parquet.ParquetWriter(path, schema := pyarrow.schema(kinds)) as writer:
        for chunk in chunks():
            texts = [
                {name: well_formed(as_text(row[name])) for name in mixed if row.get(name) is not None} for row in chunk
            ]
            writer.write_table(pyarrow.Table.from_pylist([*map(dict.__or__, chunk, texts)], schema))


def _flat(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float | datetime.date | datetime.time):
        return value
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, list | dict) else str(value)


_WRITERS = {".csv": _csv, ".tsv": _csv, ".jsonl": _jsonl, ".ndjson": _jsonl, ".xlsx": _xlsx, ".parquet": _parquet}
