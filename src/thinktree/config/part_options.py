"""Checks the options of methods, judges, proposers and tasks against their types and ranges."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from thinktree.config import registry
from thinktree.config.registry import Part
from thinktree.config.session import Session
from thinktree.config.settings import Settings
from thinktree.core.errors import InputError
from thinktree.core.options import Option, checked_options, flag, options_of

log = logging.getLogger("thinktree")

# The arguments of the commands and functions that also take a part's options.
RESERVED = {"problem", "run", "file", "dry_run", "json", "quiet", "html", "store", "budget", "on_progress", "history"}
RESERVED |= {"data", "out", "rows", "parallel", "ray", "problem_column", "target_column", "controls", "match", "trees"}
RESERVED |= {"total", "total_usd", "total_tokens", "total_requests", "help", "version"}
RESERVED |= {"host", "port", "api_key", "allow_host", "max_searches", "max_body_mb"}


def checked(given: Mapping[str, Any], parts: Sequence[Part], session: Session) -> dict[str, Any]:
    """Options that no chosen part takes pass if another part does: a bench or a server gives them to many."""
    known: dict[str, Option] = {}
    for part in parts:
        known |= session.once(("options", *part[:3]), functools.partial(_own, part))
    if given.keys() - known.keys():
        known = {name: some[0].options[name] for name, some in registry.built_in_owners().items()} | known
    if given.keys() - known.keys():
        others = session.once("owners", lambda: registry.owners(registry.parts(plug_ins=True)))
        known = {name: some[0].options[name] for name, some in others.items()} | options_of(Settings) | known
    return checked_options(known, given)


def _own(part: Part) -> dict[str, Option]:
    """A part that names one of our options shares it, with its type and range."""
    own = dict(part.options)
    for name, option in () if part.name in registry.BUILT_IN[part.kind] else part.options.items():
        owners = registry.built_in_owners().get(name)
        ours = options_of(Settings).get(name) or (owners and owners[0].options[name])
        clash = f"The option '{name}' of {part} clashes with thinktree's own {flag(name)}"
        if name in RESERVED or (ours and option.kind != ours.kind and {option.kind, ours.kind} != {int, float}):
            if dataclasses.is_dataclass(part.make):
                raise InputError(f"{clash}. Rename that field.")
            log.warning("%s, so it cannot be set apart. Rename that parameter.", clash)
            del own[name]
        elif ours and not option.help:
            own[name] = ours
            if not owners and option.default is not None and name not in ("depth", "check_seconds"):
                log.warning("%s, and gets that option's value. To keep them apart, rename it.", clash)
    return own
