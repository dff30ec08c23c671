"""Every error names its cause and its remedy, so that the command line can print it without a traceback."""

import difflib
import importlib.util
from collections.abc import Iterable
from typing import Any


class ThinktreeError(Exception):
    """The base of every error that thinktree raises on purpose."""

    result: Any = None  # if a search was under way, its Result so far


class InputError(ThinktreeError, ValueError):
    """The problem, an option or a file cannot be used."""


class ContextError(InputError):
    """A prompt and its reply do not fit in the model's context."""


class ModelError(ThinktreeError):
    """The model or its server failed."""


class StoreError(ThinktreeError):
    """The store cannot be read or written."""


class TransientError(ModelError):
    """One attempt failed in a way that may pass, so the runtime sends the request again."""

    def __init__(self, message: str, *, tries: int = 12, wait: float | None = None, billed: bool = False) -> None:
        super().__init__(message)
        self.tries = tries  # attempts after which to give up
        self.wait = wait  # seconds that the server asked for
        self.billed = billed  # the server may have done the work, so the attempt counts against the budget


class Illegal(Exception):
    """Raised by a task for a thought that breaks its rules. The message says which."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    names = sorted(known)
    nearest = difflib.get_close_matches(name.lower(), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return InputError(f"Unknown {kind} {name[:80]!r}.{hint} Choose from: {', '.join(names)}.")


def require(extra: str, purpose: str, *modules: str) -> None:
    """Fail with the line that installs an extra, without importing it."""
    missing = [module for module in modules if importlib.util.find_spec(module) is None]
    if missing:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}. "
            f"Install with: pip install 'thinktree[{extra}]' (in a clone: pip install '.[{extra}]')"
        )
