"""Reads a user's text file, however it was saved."""

from pathlib import Path

from thinktree.core.errors import InputError

MEGABYTE = 1_000_000
LARGEST = 4 * MEGABYTE


def read_text(path: str | Path, limit: int = LARGEST) -> str:
    try:
        with Path(path).expanduser().open("rb") as file:
            return decode(file.read(limit + 1), str(path), limit)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def decode(data: bytes, source: str, limit: int = LARGEST) -> str:
    """Text with plain newlines and no byte order mark."""
    from charset_normalizer import from_bytes

    if len(data) > limit:
        raise InputError(f"{source} is larger than the limit of {limit // MEGABYTE} MB. Split or shorten it.")
    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252"], threshold=1.0,
                       preemptive_behaviour=False).best()  # fmt: skip
    if match is None or "\0" in str(match):
        raise InputError(f"{source} is not text. Save it as plain text in UTF-8.")
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
