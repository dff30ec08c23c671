"""The units that change what a number means. Any other word beside a number, such as 'apples', does not."""

import re
from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    measures: str = ""
    size: Fraction = Fraction(1)


# By what they measure: each unit's spellings, and its size.
_UNITS = {
    "time": {"second|sec|s": "1", "minute|min": "60", "hour|hr|h": "3600", "day": "86400", "week": "604800"},
    "calendar": {"month": "1", "year|yr": "12"},
    "length": {
        "millimeter|millimetre|mm": "0.001",
        "centimeter|centimetre|cm": "0.01",
        "meter|metre|m": "1",
        "kilometer|kilometre|km": "1000",
        "inch|inche": "0.0254",
        "foot|feet|ft": "0.3048",
        "yard|yd": "0.9144",
        "mile|mi": "1609.344",
    },
    "mass": {"milligram|mg": "0.001", "gram|g": "1", "kilogram|kilo|kg": "1000", "ounce|oz": "28.349523125"}
    | {"pound|lb": "453.59237"},
    "volume": {"milliliter|millilitre|ml": "0.001", "liter|litre|l": "1", "gallon|gal": "3.785411784"},
    "dollars": {"dollar|$|usd": "1", "cent|¢": "0.01"},
    "": dict.fromkeys(("euro|€|eur", "percent|%|prozent", "degree|°|deg", "radian|rad", "mph", "unit"), "1"),
}
_SPELLINGS = {
    spelling: Unit(spellings.partition("|")[0], measures, Fraction(size))
    for measures, units in _UNITS.items()
    for spellings, size in units.items()
    for spelling in spellings.split("|")
}


def unit_in(number: str, after: str) -> Unit | None:
    """A currency sign before a number, else the word after it."""
    word = re.match(r" ?(square |cubic )?([a-zA-Z]+|[%°$€¢])(\^\{?[23]\}?|/| per )?", after)
    if sign := re.search("[$€]", number):
        return _SPELLINGS[sign[0]]
    if not word:
        return None
    name = word[2].casefold()
    unit = _SPELLINGS.get(name) or (_SPELLINGS.get(name.removesuffix("s")) if len(name) > 2 else None)
    return unit._replace(measures="") if unit and (word[1] or word[3]) else unit  # an area or a rate converts otherwise
