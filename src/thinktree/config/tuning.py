"""Holds the options that the user gave against those that the chosen parts take."""

import dataclasses
import functools
import logging
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from thinktree.config import registry
from thinktree.config.recipe import Recipe
from thinktree.config.registry import Part
from thinktree.config.session import Session
from thinktree.config.settings import Settings
from thinktree.core.errors import InputError
from thinktree.core.options import Option, checked_options, flag, options_of
from thinktree.runtime.run import Traits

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


def applied(method: Part, options: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """With the fields that the user sets under other names, as --samples sets the chains of a vote."""
    named = {option.field: name for name, option in reversed(method.options.items()) if name in given}
    options = options | {field: given[name] for field, name in named.items()}
    spoken_for = {name: None for field, name in named.items() if name == "samples" != field}
    return options | (spoken_for if registry.traits(method.make).judged else {})  # the judge keeps its own number


def unused(recipe: Recipe, parts: Sequence[Part], traits: Traits) -> set[str]:
    taken = {name for part in parts for name in part.options}
    taken |= {"samples"} if any(part.kind == "judge" and not part.make for part in parts) else set()
    choices = {f"{kind}s" for kind in ("model", "proposer") if len(recipe.several(kind)) > 1 and not traits.chooses}
    return (recipe.tuning.keys() - taken) | choices


def refuse(names: Collection[str], parts: Sequence[Part], *, warn: bool = True) -> None:
    """Object to options that go unused. A built-in part's only gets a warning, since released programs pass those."""
    for name in sorted(names):
        built_in = registry.built_in_owners().get(name)
        owners = built_in or registry.owners(everyone := registry.parts(plug_ins=True)).get(name)
        owners = owners or [part for part in everyone if registry.traits(part.make).chooses]
        chosen = dict.fromkeys(
            str(part) for part in parts if part.kind in {owner.kind for owner in owners} | {"method"}
        )
        takers = ", ".join(each.name for each in owners)
        text = f"{flag(name)} is not an option of {' or '.join(chosen)}. It is for {takers}"
        if not built_in:
            raise InputError(f"{text}. Leave it out, or choose one of those.")
        if warn:
            log.warning("%s, and is ignored.", text)
