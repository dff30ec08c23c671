"""A JSON Schema as a check."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime.files import read_text


class SchemaCheck:
    """Passes an answer that is JSON and fits a schema, given as a mapping or as a file."""

    def __init__(self, schema: Mapping[str, Any] | str | Path) -> None:
        import jsonschema
        import referencing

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
        self._validator = kind(self.schema, registry=referencing.Registry())  # an empty registry fetches nothing

    def __call__(self, problem: str, answer: str) -> tuple[bool, str]:
        from referencing.exceptions import Unresolvable

        try:
            errors = list(self._validator.iter_errors(json.loads(answer, parse_constant=_not_json)))
        except ValueError as error:
            return False, f"It is not JSON: {error}."
        except Unresolvable as error:
            raise InputError(f"The schema refers to {error.ref}, which is not in it. Move that into $defs.") from None
        return not errors, "\n".join(f"{error.json_path}: {clip(error.message, 300)}" for error in errors[:5])


def _parsed(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{source}, line {error.lineno}: {error.msg}. It must be JSON.") from None
    except ValueError:
        raise InputError(f"{source} has a number of thousands of digits. Shorten it.") from None


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
