"""Reads a user's text file, however it was saved."""

import os
from pathlib import Path

from thinktree.core.errors import InputError

MEGABYTE = 1_000_000
LARGEST = 4 * MEGABYTE


def user_path(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path's own raises on a name such as ~$draft.txt)


def read_text(path: str | Path, limit: int = LARGEST) -> str:
    try:
        with user_path(path).open("rb") as file:
            return decode(file.read(limit + 1), str(path), limit)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def decode(data: bytes, source: str, limit: int = LARGEST) -> str:
    """Text with plain newlines and no byte order mark."""
    from charset_normalizer import from_bytes

    if len(data) > limit:
        raise InputError(f"{source} is larger than the limit of {limit // MEGABYTE} MB. Split or shorten it.")
    # The detector can take short UTF-8 for something else, so it gets only what is not UTF-8.
    if b"\0" not in data and (text := data.decode(errors="ignore")).encode() == data:
        match: object = text
    else:
        likely = (
            ["utf_16", "utf_16_le", "utf_32"] if b"\0" in data or data[:2] in (b"\xff\xfe", b"\xfe\xff") else ["cp1252"]
        )
        match = from_bytes(data, cp_isolation=likely, threshold=1.0, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{source} is not text. Save it as plain text in UTF-8.")
    return str(match).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
