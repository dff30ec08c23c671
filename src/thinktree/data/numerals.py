"""Numbers in a table, which a spreadsheet writes in the way of its country."""

import logging
import re
from collections.abc import Sequence
from decimal import Decimal

log = logging.getLogger("thinktree")

_EXPONENT = re.compile(r"-?\d(?:[.,]\d{1,15})?[Ee][+-]\d{1,2}")
_SPACED = re.compile(r"-?\d{1,3}(?:[ \xa0\u202f]\d{3}){1,9}(?:[.,]\d{1,30})?")
_SURELY_SPACED = re.compile(r"[\xa0\u202f]| 0\d\d|[.,]")  # else it may be a list, as in 100 200
_COMMA = re.compile(r"-?(?:\d{1,30}|\d{1,3}(?:\.\d{3}){1,9})(?:,\d{1,30})?")
_FRACTION = r"{}(?:\d\d?|\d{{4,30}})"  # three digits may be thousands
_SURELY_COMMA = re.compile(r"-?(?:0|\d{1,3}(?:[. \xa0\u202f]\d{3}){1,9}),\d{1,30}|-?\d,\d{1,15}[Ee][+-]\d\d?")
_LIKELY_COMMA = re.compile(r"-?\d{1,30}" + _FRACTION.format(","))  # or a list, as in 3,5
_SURELY_POINT = re.compile(r"-?[\d,]{1,40}" + _FRACTION.format(r"\."))


class Numerals:
    """How one table writes its numbers, as a `sample` of its cells shows. Semicolons part cells where commas cannot."""

    def __init__(self, sample: Sequence[str], semicolons: bool) -> None:
        self._point = any(map(_SURELY_POINT.fullmatch, sample))
        signs = (_SURELY_COMMA, _LIKELY_COMMA) if semicolons else (_SURELY_COMMA,)
        self._comma = not self._point and any(sign.fullmatch(cell) for cell in sample for sign in signs)
        self._spaces = any(_SPACED.fullmatch(cell) and _SURELY_SPACED.search(cell) for cell in sample)
        self._warned = False

    def plain(self, cell: str, where: str) -> str:
        """A number in digits and a decimal point. Other text, and what is ambiguous, stays as it is."""
        text = cell.strip()
        if _EXPONENT.fullmatch(text):
            return f"{Decimal(text.replace(',', '.')):f}"
        if _SPACED.fullmatch(text) and (self._spaces or _SURELY_SPACED.search(text)):
            return "".join(text.split()).replace(",", ".")
        if self._comma and _COMMA.fullmatch(text):
            return text.replace(".", "").replace(",", ".")
        if not self._warned and (_SPACED.fullmatch(text) or (not self._point and _LIKELY_COMMA.fullmatch(text))):
            self._warned = True
            log.warning(
                "%s: %r may be one number or a list, and is read as a list. Write a number as in 1234.5.", where, text
            )
        return cell
