"""A server's tokens and their rivals. It names no ids, so a token's id here is its bytes, as one number."""

from collections.abc import Iterable
from typing import Any

from thinktree.core.model import Token


def text_of(ids: Iterable[int]) -> str:
    return b"".join(each.to_bytes(each.bit_length() // 8 + 1)[1:] for each in ids).decode(errors="ignore")


def read_tokens(logprobs: Any, rivals: int) -> list[Token]:
    """None at all, if the server sent another shape."""
    try:
        found = [(_token(entry), [*map(_token, entry["top_logprobs"])]) for entry in logprobs["content"]]
    except (AttributeError, LookupError, TypeError, ValueError):
        return []
    return [own._replace(rivals=tuple([each for each in top if each.id != own.id][:rivals])) for own, top in found]


def _token(entry: Any) -> Token:
    listed = entry.get("bytes")
    data = bytes(listed) if isinstance(listed, list) else entry["token"].encode()
    return Token(int.from_bytes(b"\1" + data[:1000]), data.decode(errors="replace"), float(entry["logprob"]))
