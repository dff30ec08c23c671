"""The shape of an answer: a Python type, a JSON Schema or a list of choices. It confirms nothing."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from thinktree.checks.schema import SchemaCheck
from thinktree.core.answers import exact_json, marked_answer
from thinktree.core.answers.values import final_json, final_words, is_taken_back
from thinktree.core.errors import Illegal, InputError
from thinktree.core.text import clip, fenced

_ENVELOPE = {"reasoning", "answer"}  # the keys of the object that the model is asked to reply with
_DECORATED = re.compile(r"""(["'`*_])(.+)\1|(.+)[.!]""")


class Shape:
    """Its answers are JSON in one spelling, so that equal values are equal text. Text stands without quotes."""

    def __init__(self, schema: Mapping[str, Any] | str) -> None:
        self._check = SchemaCheck(schema)
        self.schema = {key: value for key, value in self._check.schema.items() if key not in ("$schema", "$id")}
        if why := _impossible(self.schema):
            raise InputError(f"No answer can fit the schema: {why}. Correct it.")
        self._parts = _alternatives(self.schema)
        self._fields = {name for part in self._parts for name in part.get("properties", ())}
        self._labels = [each for part in self._parts for each in part.get("enum", ()) if isinstance(each, str)]
        self.is_text = self._allows_only_text()

    def value(self, answer: str) -> Any:
        return answer if self.is_text else json.loads(answer)

    def ballot(self, answer: str) -> str:
        """What the answer counts as in a vote."""
        return answer

    def _allows_only_text(self) -> bool:
        listed = self.schema.get("enum", [None])
        return self.schema.get("type") == "string" or all(isinstance(each, str) for each in listed)

    def read(self, reply: str) -> str:
        """The answer in a reply. Raises `Illegal` with what is wrong with it."""
        faults = []
        for value in self._readings(reply.strip()):
            try:
                return self._spelled(self._as_listed(value))
            except ValueError as error:
                faults.append(str(error))
            except RecursionError:
                faults.append("it is nested too deeply")
        raise Illegal(f"it does not fit the schema: {clip(faults[0], 600)}")

    def _readings(self, reply: str) -> Iterator[Any]:
        """Ways to read the reply's one answer, the most literal first."""
        if reply in self._labels:
            yield reply
        if piece := final_json(reply, self._is_its_kind):
            value = self._unwrapped(piece.value)
            yield value
            if isinstance(value, int | Decimal) and (self.is_text or self._labels):
                yield json.dumps(value) if isinstance(value, bool) else str(value)
            return
        for words in _wordings(reply, literal=bool(self._labels)):
            with contextlib.suppress(ValueError):
                value, end = exact_json.decode(words)
                if not words[end:].strip(" .") and (isinstance(value, str) or not self.is_text):
                    yield value
            yield words

    def _is_its_kind(self, value: Any) -> bool:
        kind = "object" if isinstance(value, dict) else "array"
        named = [part["type"] for part in self._parts if "type" in part]
        return any(kind in each for each in named) if named else not self._labels

    def _unwrapped(self, value: Any) -> Any:
        """Without the envelope. The shape may have a field called `answer` or `reasoning` of its own."""
        if not isinstance(value, dict):
            return value
        inner = value.get("answer")
        if "answer" in self._fields:
            is_envelope = isinstance(inner, dict) and value.keys() <= _ENVELOPE and bool(inner.keys() & self._fields)
        else:
            is_envelope = "answer" in value and not (value.keys() - _ENVELOPE) & self._fields
        is_mapping = not self._fields and self.schema.get("type") == "object" and not isinstance(inner, dict)
        if is_envelope and not (is_mapping and value.keys() - _ENVELOPE):
            return inner
        if "reasoning" in value and "reasoning" not in self._fields:
            if len(value) == 1:
                raise Illegal("it gives reasoning, but no answer")
            if self._fields:
                return {key: item for key, item in value.items() if key != "reasoning"}
        return value

    def _spelled(self, value: Any) -> str:
        fits, why = self._check("", text := exact_json.encode(value))
        if not fits:
            raise ValueError(why)
        takes_others = any(part.get("additionalProperties") or part.get("patternProperties") for part in self._parts)
        if self._is_foreign(value) and not takes_others:
            raise self._no_field()
        return value if self.is_text else text

    def _is_foreign(self, value: Any) -> bool:
        """An object with none of the fields. It fits wherever no field is required, and answers nothing."""
        return isinstance(value, dict) and bool(value and self._fields) and not value.keys() & self._fields

    def _no_field(self) -> ValueError:
        return ValueError(f"it has none of the fields {', '.join(sorted(self._fields))}")

    def _as_listed(self, value: Any) -> Any:
        """The label that it is, or else is in another letter case, in quotes or in bold."""
        if not isinstance(value, str) or value in self._labels or not self._labels:
            return value
        text = value.strip()
        while text not in self._labels:
            like = {each for each in self._labels if each.casefold() == text.casefold()}
            if len(like) == 1:
                return like.pop()
            decorated = _DECORATED.fullmatch(text[:1000])
            if like or not decorated:
                return value
            text = (decorated[2] or decorated[3]).strip()
        return text


class Typed(Shape):
    """Whatever pydantic validates."""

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
        self._has_decimals = "'type': 'decimal'" in repr(self._adapter.core_schema)

    def value(self, answer: str) -> Any:
        return self._validated(answer if self.is_text else exact_json.decode(answer)[0])

    def _validated(self, given: Any) -> Any:
        found = self._parsed(given)
        if self._has_decimals:
            with contextlib.suppress(ValueError):  # only as a string does 1.50 keep its last digit
                return self._parsed(_at_decimals(given, self._dumped(found), str))
        return found

    def ballot(self, answer: str) -> str:
        """The decimals 1.5 and 1.50 are one vote."""
        if self._has_decimals and not self.is_text:
            with contextlib.suppress(ValueError, ArithmeticError):
                given, _ = exact_json.decode(answer)
                return exact_json.encode(_at_decimals(given, self._dumped(self._parsed(given)), Decimal))
        return answer

    def _dumped(self, found: Any) -> Any:
        return self._adapter.dump_python(found, by_alias=True, warnings=False)

    def _parsed(self, given: Any) -> Any:
        import pydantic

        if self._has_decimals:  # pydantic reads a JSON number through a float, which would round it
            with contextlib.suppress(pydantic.ValidationError):
                return self._adapter.validate_json(exact_json.encode(given, quote_long=True))
        try:
            return self._adapter.validate_json(exact_json.encode(given))
        except pydantic.ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc'])) or 'the answer'}: {each['msg']}" for each in error.errors())
            raise ValueError("; ".join(faults)) from None

    def _spelled(self, value: Any) -> str:
        """The type's own spelling, if that reads back as the same value. Else the model's.

        It does not where a validator converts, a secret is masked, or a field is left out or has a random default.
        """
        found = self._validated(value)
        if place := self._check.misplaced_boolean(json.loads(exact_json.encode(value))):  # pydantic reads true as 1
            raise ValueError(f"{place}: it must not be true or false")
        if self._is_foreign(value) and self._reads_as("{}", value):
            raise self._no_field()
        with contextlib.suppress(ValueError):
            plain = self._adapter.dump_python(found, mode="json", by_alias=True, round_trip=True, warnings=False)
            plain = sorted(plain, key=exact_json.encode) if isinstance(found, set | frozenset) else plain
            text = str(plain) if self.is_text else exact_json.encode(plain)
            if self._reads_as(text, value):
                return text
        if self.is_text and not isinstance(value, str):
            raise ValueError("it must be a string")
        return value if self.is_text else exact_json.encode(value)

    def _reads_as(self, answer: str, given: Any) -> bool:
        try:
            return bool(self.value(answer) == self._validated(given))
        except Exception:  # the user's validators need not take their own output
            return False


def _at_decimals(given: Any, found: Any, change: Callable[[Any], Any]) -> Any:
    """What was given, with each part changed that was found to be a `Decimal`."""
    if isinstance(given, Decimal | str) and isinstance(found, Decimal):
        return change(given)
    if isinstance(given, dict) and isinstance(found, dict):
        by_name = {str(key): item for key, item in found.items()}
        return {key: _at_decimals(item, by_name.get(key), change) for key, item in given.items()}
    if isinstance(given, list) and isinstance(found, list | tuple | set | frozenset) and len(given) == len(found):
        return [_at_decimals(item, typed, change) for item, typed in zip(given, found, strict=True)]
    return given


def of_choices(choices: Sequence[str]) -> Shape:
    from typing import Literal

    if len(distinct := [*dict.fromkeys(filter(None, choices))]) < 2:
        raise InputError("--choices needs at least two, as in --choices billing,bugs.")
    return Typed(Literal[tuple(distinct)])


def jsonable(value: Any) -> Any:
    """A typed value as JSON values. A secret is spelled out, as it is in the answer: stars could not be read back."""
    import pydantic
    from pydantic_core import to_jsonable_python

    def revealed(plain: Any, rich: Any) -> Any:
        if hasattr(rich, "get_secret_value"):
            return jsonable(rich.get_secret_value())
        if isinstance(plain, dict) and isinstance(rich, dict) and len(plain) == len(rich):
            return dict(zip(plain, map(revealed, plain.values(), rich.values()), strict=True))
        if isinstance(plain, list) and isinstance(rich, list | tuple | set | frozenset) and len(plain) == len(rich):
            return [*map(revealed, plain, rich)]
        return plain

    plain = to_jsonable_python(value, fallback=str)
    if "*****" not in str(plain):
        return plain
    return revealed(plain, pydantic.TypeAdapter[Any](Any).dump_python(value, by_alias=True))


def _wordings(reply: str, literal: bool) -> list[str]:
    """An answer that is not in brackets: all of it, then its line alone, then without any remark."""
    words = final_words(reply)
    if words is None:
        whole = [*fenced(reply)[-1:]] if reply.startswith("```") else []
        found = [*whole, marked_answer(reply), reply, *fenced(reply)[-1:], reply.rpartition("\n")[2]]
    elif correction := _correction(words):
        found = [correction]
    elif not literal and words.strip("*`.") == marked_answer(reply):
        found = [marked_answer(reply), words]  # a full stop or bold is no part of free text, but may be of a label
    else:
        block = fenced(words)[:1] if words.startswith("```") else []
        found = [*block, words, words.partition("\n")[0], marked_answer(reply)]
    return [*dict.fromkeys(each.strip() for each in found if each)] or [""]


def _correction(words: str) -> str | None:
    """What the words after an answer put in its place, as in 'Actually, it is 6'."""
    if correction := marked_answer(words):
        return correction
    if is_taken_back(words.partition("\n")[2]):
        raise Illegal("it takes its answer back, and gives no other")
    return None


def _alternatives(schema: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """The schema, and those that describe the same value through `$ref`, `anyOf` and their like."""
    parts = [schema]
    for part in parts:
        section, _, name = str(part.get("$ref", "")).removeprefix("#/").partition("/")
        referred = schema.get(section, {}).get(name) if section in ("$defs", "definitions") else None
        for inner in (referred, *part.get("anyOf", ()), *part.get("oneOf", ()), *part.get("allOf", ())):
            if isinstance(inner, Mapping) and inner not in parts:
                parts.append(inner)
    return parts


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
