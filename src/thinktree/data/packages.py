"""Opens an xlsx file as what it is: a zip of XML parts. A part that is not changed is copied byte for byte."""

import io
import posixpath
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.text import clip


class Package:
    def __init__(self, data: bytes, path: Path) -> None:
        self._path = path
        try:
            self.zip = zipfile.ZipFile(io.BytesIO(data))
        except zipfile.BadZipFile:
            raise InputError(f"{path} is not what its name says. Open it, and save it as xlsx.") from None

    def parse(self, part: str) -> Any:
        from lxml import etree

        try:
            return etree.fromstring(self.zip.read(part), etree.XMLParser(resolve_entities=False))
        except (KeyError, etree.XMLSyntaxError, zipfile.BadZipFile) as error:
            raise InputError(
                f"Cannot read {self._path}: {clip(str(error), 200)}. Open it, and save it again."
            ) from None

    def related(self, part: str, kind: str) -> dict[str, str]:
        """The parts of a kind that this part refers to, by their id."""
        folder, name = posixpath.split(part)
        index = posixpath.join(folder, "_rels", f"{name}.rels")
        if index not in self.zip.namelist():
            return {}
        return {
            link.get("Id"): posixpath.normpath(posixpath.join(folder, link.get("Target"))).lstrip("/")
            for link in self.parse(index).iterfind("{*}Relationship")
            if link.get("Type", "").endswith(f"/{kind}")
        }

    def sheet_part(self, name: str) -> str:
        for book in self.related("", "officeDocument").values():
            parts = self.related(book, "worksheet")
            for sheet in self.parse(book).iterfind("{*}sheets/{*}sheet"):
                link = next((value for key, value in sheet.items() if key.endswith("}id")), "")
                if sheet.get("name") == name and link in parts:
                    return parts[link]
        raise InputError(f"Cannot find the sheet '{name}' in {self._path}. Open it, and save it again.")

    def save(self, path: Path, changed: dict[str, Any]) -> None:
        with zipfile.ZipFile(path, "w") as copy:
            for part in self.zip.infolist():
                entry = zipfile.ZipInfo(part.filename, part.date_time)
                entry.compress_type = zipfile.ZIP_DEFLATED
                with copy.open(entry, "w") as target, self.zip.open(part) as source:
                    if part.filename in changed:
                        changed[part.filename].getroottree().write(target, encoding="UTF-8", standalone=True)
                    else:
                        shutil.copyfileobj(source, target)


def rows(sheet: Any) -> Iterator[tuple[int, Any]]:
    """Each row's element and its place, from 0. One that states no place follows the one before."""
    at = -1
    for row in sheet.iterfind("{*}sheetData/{*}row"):
        at = int(row.get("r", at + 2)) - 1
        yield at, row


def cells(row: Any) -> Iterator[tuple[int, Any]]:
    at = -1
    for cell in row.iterfind("{*}c"):
        at = column_of(cell.get("r")) if cell.get("r") else at + 1
        yield at, cell


def column_of(reference: str) -> int:
    """From 0, of a cell such as C7, or of the end of a range such as A1:C7."""
    from xlsxwriter.utility import xl_cell_to_rowcol

    return int(xl_cell_to_rowcol(reference.rpartition(":")[2])[1])
