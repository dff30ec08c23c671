"""A JSON Schema as a check."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime.files import read_text


class SchemaCheck:
    """Passes an answer that is JSON and fits a schema, given as a mapping or as a file.

    With `of_text`, each answer is a string without its quotes.
    """

    def __init__(self, schema: Mapping[str, Any] | str | Path, of_text: bool = False) -> None:
        import jsonschema
        import referencing

        self._of_text = of_text
        source = "The schema" if isinstance(schema, Mapping) else str(schema)
        try:
            self.schema = dict(schema) if isinstance(schema, Mapping) else _parsed(read_text(schema), source)
            if not isinstance(self.schema, dict):
                raise InputError(f'{source} is not a JSON Schema: it must be an object, as in {{"type": "array"}}.')
            if not isinstance(self.schema.get("$schema", ""), str):
                raise InputError(f'{source} is not a valid JSON Schema: "$schema" must be text. Correct or delete it.')
            kind = jsonschema.validators.validator_for(self.schema)
            kind.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            raise InputError(f"{source} is not a valid JSON Schema, at {error.json_path}: {error.message}.") from None
        except RecursionError:
            raise InputError(f"{source} is nested too deeply. Flatten it with $defs.") from None
        exact = jsonschema.validators.extend(kind, {"multipleOf": _multiple_of})  # type: ignore[no-untyped-call]
        # With "$schema" in it, a reference to the root would go back to the library's own multipleOf.
        rules = {key: value for key, value in self.schema.items() if key != "$schema"}
        nothing_fetched = referencing.Registry[Any]()
        self._validator = exact(rules, registry=nothing_fetched, format_checker=_formats())

    def __call__(self, problem: str, answer: str) -> tuple[bool, str]:
        from referencing.exceptions import Unresolvable

        try:
            value = answer if self._of_text else json.loads(answer, parse_constant=_not_json)
            errors = list(self._validator.iter_errors(value))
        except ValueError as error:
            return False, f"It is not JSON: {error}."
        except Unresolvable as error:
            raise InputError(f"The schema refers to {error.ref}, which is not in it. Move that into $defs.") from None
        return not errors, "\n".join(f"{error.json_path}: {clip(error.message, 300)}" for error in errors[:5])

    def misplaced_boolean(self, value: Any) -> str | None:
        """Where the value has true or false and the schema allows neither."""
        errors = list(self._validator.iter_errors(value))
        for error in errors:
            if isinstance(error.instance, bool):
                return str(error.json_path)
            errors.extend(error.context)
        return None


def _multiple_of(validator: Any, step: float, number: Any, schema: Any) -> Iterator[Exception]:
    """By the digits as written: in binary, 19.99 is no multiple of 0.01."""
    import jsonschema

    if not validator.is_type(number, "number"):
        return
    if abs(number) == math.inf or Fraction(str(number)) % Fraction(str(step)):
        yield jsonschema.ValidationError(f"{number} is not a multiple of {step}")


def _formats() -> Any:
    import jsonschema

    formats = jsonschema.FormatChecker(())
    formats.checkers.update(jsonschema.Draft202012Validator.FORMAT_CHECKER.checkers)
    formats.checks("email")(_is_email)
    return formats


def _is_email(value: object) -> bool:
    """The library's own check passes any text with an @ in it."""
    return not isinstance(value, str) or bool(re.fullmatch(r"[^@\s]+@[^@\s.]+(?:\.[^@\s.]+)*", value))


def _parsed(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: {error.msg}. It must be JSON.") from None
    except ValueError:
        raise InputError(f"{source} has a number of thousands of digits. Shorten it.") from None


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
