"""Reads the data files that are not text: spreadsheets and Parquet."""

import contextlib
import csv
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError, require
from thinktree.core.text import clip
from thinktree.runtime.files import check_size, read_bytes

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


def sheets(path: Path, limit: int) -> dict[str, str]:
    """Each sheet as CSV text, by its name."""
    return {name: as_csv(rows) for name, rows in cells(path, limit).items()}


def as_csv(rows: list[list[Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows((f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row) for row in rows)
    return text.getvalue()


def cells(path: Path, limit: int) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    file, found = io.BytesIO(read_bytes(path, limit)), {}
    try:
        if zipfile.is_zipfile(file):
            check_size(sum(part.file_size for part in zipfile.ZipFile(file).infolist()), f"{path}, unpacked,", limit)
        file.seek(0)
        book = CalamineWorkbook.from_filelike(file)
        for name in book.sheet_names:
            found[name] = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            check_size(sum(len(str(cell)) + 1 for row in found[name] for cell in row), f"{path}, unpacked,", limit)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} as a spreadsheet: {clip(str(error), 200)}. Save it as CSV.") from None
    return found


def parquet(path: Path, limit: int) -> Iterator[tuple[str, Any]]:
    require("parquet", "A Parquet file", "pyarrow")
    import pyarrow.parquet  # type: ignore[import-untyped, unused-ignore]

    size = number = 0
    try:
        with contextlib.closing(pyarrow.parquet.ParquetFile(io.BytesIO(read_bytes(path, limit)))) as file:
            for batch in file.iter_batches(256):
                check_size(size := size + batch.nbytes, f"{path}, unpacked,", limit)
                for cells in batch.to_pylist():
                    number += 1
                    yield f"row {number}", cells
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"Cannot read {path} as Parquet: {clip(str(error), 200)}. Fetch it again.") from None
