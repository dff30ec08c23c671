"""The shape of an answer: a Python type, a JSON Schema or a list of choices. It confirms nothing."""

import contextlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from thinktree.checks.schema import SchemaCheck
from thinktree.core.answers import marked_answer
from thinktree.core.errors import Illegal, InputError
from thinktree.core.text import clip, fenced

TRIES = 20  # places in a reply at which JSON may begin
_OPENS = re.compile(r'(?<![,\[{] )(?<!": )(?<![\[{])[{\[]')  # but not inside other JSON


class Shape:
    """Its answers are JSON in one spelling, so that equal values are equal text."""

    def __init__(self, schema: Mapping[str, Any] | str) -> None:
        self._check = SchemaCheck(schema)
        self.schema = {key: value for key, value in self._check.schema.items() if key not in ("$schema", "$id")}
        if why := _impossible(self.schema):
            raise InputError(f"No answer can fit the schema: {why}. Correct it.")

    def value(self, answer: str) -> Any:
        return json.loads(answer)

    def read(self, reply: str) -> str:
        """The answer in a reply. Raises `Illegal` with what is wrong with it."""
        faults = []
        for value in _values(reply, "answer" in self.schema.get("properties", ())):
            try:
                return self._spelled(self._as_listed(value))
            except ValueError as error:
                faults.append(str(error))
        raise Illegal(f"it does not fit the schema: {clip(faults[0], 600)}")

    def _spelled(self, value: Any) -> str:
        fits, why = self._check("", text := _json(value))
        if not fits:
            raise ValueError(why)
        return text

    def _as_listed(self, value: Any) -> Any:
        """A choice in another letter case is that choice."""
        listed = [each for each in self.schema.get("enum", ()) if isinstance(each, str)]
        like = [
            each for each in listed if isinstance(value, str) and each.casefold() == value.strip("\"'*.` ").casefold()
        ]
        return like[0] if len(like) == 1 else value


class Typed(Shape):
    """Whatever pydantic validates. An answer that is text stands without quotes."""

    def __init__(self, kind: Any) -> None:
        import pydantic

        try:
            self._adapter = pydantic.TypeAdapter[Any](kind)
            schema = self._adapter.json_schema()
        except (pydantic.PydanticUserError, pydantic.PydanticUndefinedAnnotation, TypeError, SyntaxError) as error:
            raise InputError(
                f"output_type must be a type that pydantic can validate: {clip(str(error), 200)}"
            ) from None
        super().__init__(schema)
        self._is_text = schema.get("type") == "string"

    def value(self, answer: str) -> Any:
        return self._adapter.validate_json(json.dumps(answer) if self._is_text else answer)

    def _spelled(self, value: Any) -> str:
        import pydantic

        try:
            found = self._adapter.validate_json(json.dumps(value))
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc'])) or 'the answer'}: {each['msg']}" for each in error.errors())
            raise ValueError("; ".join(faults)) from None
        plain = self._adapter.dump_python(found, mode="json", by_alias=True, round_trip=True)
        plain = sorted(plain, key=_json) if isinstance(found, set | frozenset) else plain
        return str(plain) if self._is_text else _json(plain)


def of_choices(choices: Sequence[str]) -> Shape:
    from typing import Literal

    if len(distinct := [*dict.fromkeys(filter(None, choices))]) < 2:
        raise InputError("--choices needs at least two, as in --choices billing,bugs.")
    return Typed(Literal[tuple(distinct)])


def _json(value: Any) -> str:
    whole = json.loads(json.dumps(value), parse_float=lambda text: int(n) if (n := float(text)).is_integer() else n)
    return json.dumps(whole, sort_keys=True, ensure_ascii=False, allow_nan=False)


def _values(reply: str, has_answer: bool) -> Iterator[Any]:
    """What the reply may mean, the likeliest first. It ends with the reply itself, as text."""
    marked = re.split(r"(?i)\banswer\**:\**", reply)[-1].strip()
    for text in dict.fromkeys([reply.strip(), *fenced(reply)[-1:], marked]):
        starts = [0, *(match.start() for match in _OPENS.finditer(text))][:TRIES]
        for start in starts:
            with contextlib.suppress(ValueError, RecursionError):
                value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
                if isinstance(value, dict) and "answer" in value and (not has_answer or "reasoning" in value):
                    yield value["answer"]
                if isinstance(value, dict | list) or not text[end:].strip(" .\n"):
                    yield value
                    break
    yield marked_answer(reply) or reply.strip()
    yield reply.strip().rpartition("\n")[2]


def _impossible(schema: Any) -> str:
    """Why nothing fits, where that is plain to see."""
    if not isinstance(schema, Mapping):
        return "it allows nothing" * (schema is False)
    if schema.get("enum") == [] or schema.get("not") in ({}, True):
        return "it allows nothing"
    for low, high in (("minimum", "maximum"), ("minLength", "maxLength"), ("minItems", "maxItems")):
        if schema.get(low, -math.inf) > schema.get(high, math.inf):
            return f"its {low} is above its {high}"
    parts, properties = [schema, *schema.get("allOf", ())], schema.get("properties", {})
    kinds = [
        part["type"].replace("integer", "number")
        for part in parts
        if isinstance(part, Mapping) and isinstance(part.get("type"), str)
    ]
    if len(set(kinds)) > 1:
        return f"it must be {' and '.join(kinds)} at once"
    if listed := [schema["const"]] if "const" in schema else schema.get("enum"):
        fits = SchemaCheck(
            {key: value for key, value in schema.items() if key in ("type", "minimum", "maximum", "enum")}
        )
        return "" if any(fits("", json.dumps(each))[0] for each in listed) else "none of its values is of its type"
    others = schema.get("additionalProperties", True) if "patternProperties" not in schema else True
    inner = [*parts[1:], *(properties.get(name, others) for name in schema.get("required", ()))]
    return next(filter(None, map(_impossible, inner)), "")
