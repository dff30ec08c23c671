"""What the user says of prices: IN,OUT for the first model, and NAME=IN,OUT for any. Several are joined by ';'."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.model import Price

_FIRST = ""  # the name of a price that has none


def as_text(given: Any) -> Any:
    """From a `Price`, a pair of numbers, a mapping of either by name, or the list of a repeated flag."""
    if isinstance(given, Price):
        given = dataclasses.astuple(given)
    if isinstance(given, Mapping):
        return ";".join(f"{name}={as_text(price)}" for name, price in given.items())
    if isinstance(given, tuple | list):
        several = any(isinstance(item, str) and "," in item for item in given)
        return (";" if several else ",").join(map(str, given))
    return given


def parse(text: str | None) -> Price | None:
    """One model's price."""
    if text is None:
        return None
    try:
        numbers = [float(part.strip(" $")) for part in text.split(",")]
    except ValueError:
        numbers = []
    if len(numbers) != 2 or not all(0 <= number < math.inf for number in numbers):
        raise InputError(f"A price is IN,OUT in dollars per million tokens, as in --price 0.4,1.6. Got {text!r}.")
    return Price(*numbers)


def of_each(text: str | None, models: list[Any]) -> list[str | None]:
    """The IN,OUT of each model, in order."""
    prices: dict[int, str] = {}
    for name, price in _entries(text):
        parse(price)
        places = _places(name, models)
        if len({models[place] for place in places if name}) > 1:
            raise InputError(f"--price {name}=... fits several models. Give the whole name, as in {models[places[0]]}.")
        for place in places:
            if place in prices:
                raise InputError(f"--price gives {models[place]} two prices. Write each model's as NAME=IN,OUT.")
            prices[place] = price
    return [prices.get(place) for place in range(len(models))]


def strangers(text: str | None, models: list[Any]) -> list[str]:
    """The names that fit none of the models."""
    return [name for name, _ in _entries(text) if not _places(name, models)]


def _entries(text: str | None) -> list[tuple[str, str]]:
    parts = [] if text is None else [entry.rpartition("=") for entry in text.split(";")]
    return [(name.strip(), price) for name, _, price in parts]


def _places(name: str, models: list[Any]) -> list[int]:
    """A name may leave out the provider."""
    if name == _FIRST:
        return [0]
    named = {place: model for place, model in enumerate(models) if isinstance(model, str)}
    return [place for place, model in named.items() if name in (model, model.partition(":")[2])]
