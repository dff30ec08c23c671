"""Reads spreadsheets."""

import csv
import io
import zipfile
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime.files import check_size, read_bytes

SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


def sheets(path: Path, limit: int) -> dict[str, str]:
    """Each sheet as CSV text, by its name."""
    return {name: as_csv(rows) for name, rows in cells(read_bytes(path, limit), path, limit).items()}


def as_csv(rows: list[list[Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows((f"{cell:.15g}" if isinstance(cell, float) else cell for cell in row) for row in rows)
    return text.getvalue()


def cells(data: bytes, path: Path, limit: int) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    file, found = io.BytesIO(data), {}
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
