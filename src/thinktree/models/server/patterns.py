"""The fields that keep a reply to a regular expression, as each server wants them."""

import re
from typing import Any, Literal

from thinktree.core.errors import InputError

Field = Literal["grammar", "structured_outputs", "regex"]  # llama.cpp's, vLLM's and SGLang's

_CHARACTER = r"\[[a-zA-Z0-9-]+\]|[a-zA-Z0-9 ]"


def fields(pattern: str, field: Field) -> dict[str, Any]:
    if field == "grammar":
        return {field: _gbnf(pattern)}
    if field == "structured_outputs":
        return {field: {"regex": pattern}}
    return {field: pattern}


def _gbnf(pattern: str) -> str:
    if not re.fullmatch(f"(?:{_CHARACTER})+", pattern):
        raise InputError(
            f"A pattern for llama.cpp holds only letters, digits, spaces and classes like [a-z]: {pattern!r:.60}"
        )
    parts = [part if part.startswith("[") else f'"{part}"' for part in re.findall(_CHARACTER, pattern)]
    return "root ::= " + " ".join(parts)
