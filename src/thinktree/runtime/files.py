"""Reads a user's text file, however it was saved."""

import gzip
import logging
import os
import zlib
from pathlib import Path

from thinktree.core.errors import InputError

log = logging.getLogger("thinktree")

MEGABYTE = 1_000_000
LARGEST = 4 * MEGABYTE

# What editors and spreadsheets save. Given every encoding, a detector takes short text for a mainframe's.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WINDOWS = (*(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))), "gb18030", "big5")


def user_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on a name such as ~$draft.txt)


def read_bytes(path: str | Path, limit: int = LARGEST) -> bytes:
    """Unpacked, if its name ends in .gz."""
    file = user_path(path)
    try:
        with gzip.open(file) if file.suffix.lower() == ".gz" else file.open("rb") as opened:
            data = opened.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"Cannot unpack {path}: {error}. Fetch or pack it again.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    check_size(len(data), str(path), limit)
    return data


def check_size(size: int, source: str, limit: int = LARGEST) -> None:
    if size > limit:
        raise InputError(f"{source} is larger than the limit of {limit // MEGABYTE} MB. Split or shorten it.")


def read_text(path: str | Path, limit: int = LARGEST, encoding: str | None = None) -> str:
    return decode(read_bytes(path, limit), str(path), encoding)


def guess_encoding(data: bytes) -> str:
    import chardet

    guess = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=(*_UNICODE, *_WINDOWS))["encoding"]
    return guess or "utf-8"


def decode(data: bytes, source: str, encoding: str | None = None, keep_line_ends: bool = False) -> str:
    """Text with no byte order mark, and by default with plain newlines."""
    name = encoding or guess_encoding(data)
    try:
        text = data.decode(name)
    except LookupError:
        raise InputError(f"There is no encoding {name!r}. Give --encoding one such as utf-8 or cp1251.") from None
    except UnicodeError:
        raise InputError(f"{source} is not text in {name}. Save it as plain text in UTF-8.") from None
    if "\0" in text:
        raise InputError(f"{source} is not text. Save it as plain text in UTF-8.")
    if not (encoding or text.isascii() or name.lower().startswith("utf")):
        log.warning("%s is read as %s. If its letters come out wrong, save it as UTF-8.", source, name)
    text = text.lstrip("\ufeff")
    return text if keep_line_ends else text.replace("\r\n", "\n").replace("\r", "\n")
