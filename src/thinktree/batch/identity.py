"""Tells whether an answer that a batch has kept is one that the present call would give."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from thinktree.batch.progress import ProgressFile
from thinktree.checks.sources import sources
from thinktree.config.arguments import INCIDENTAL, Arguments, signature
from thinktree.config.models import former_sizes, sizes_of
from thinktree.config.plan import Plan
from thinktree.config.resolution import resolve
from thinktree.config.session import Session
from thinktree.core.model import Model
from thinktree.runtime.sampler import digest

_PRICES = {"price", "judge_price", "escalate_price"}


class Identity(NamedTuple):
    name: str  # under which answers are kept
    models: dict[str, str]  # their identities, under which the store keeps samples
    sizes: Mapping[str, str] = {}  # their size classes, which decide the prompts

    def run_of(self, problem: str) -> str:
        """Equal problems under equal settings have one run, whenever they are met."""
        return "b" + digest(f"{self.name} {problem}")[:15]


def identify(options: Mapping[str, Any], plan: Plan, progress: ProgressFile) -> Identity:
    """By what the user chose, and not by defaults: a batch goes on after an upgrade that changes one."""
    arguments = Arguments.of(options)
    objects = {name: value for name, value in arguments.objects.items() if name not in INCIDENTAL}
    signatures = {name: signature(value) for name, value in objects.items()}
    files = sorted(arguments.fingerprints().values())
    chosen = _without(plan.given, INCIDENTAL | _PRICES)
    models = {role: model.identity for role, model in plan.models.items()}
    lasting = {role: models[role] for role, model in plan.models.items() if _has_lasting_identity(model)}
    commands = [getattr(arguments.settings, name) for name in ("check", "minimize", "maximize", "tools", "mcp")]
    code = sources([*commands, *arguments.files().values(), *objects.values()], arguments.folder)
    key = _digest(chosen, signatures, files, code, lasting)

    if known := progress.get(f"settings {key}"):
        return Identity(*known)
    identity = Identity(key, models, sizes_of(plan.models.values(), {}))
    if progress.starting("identities "):
        # Format 1 named answers by all the options in force, and let their server move.
        # The first call to match has them.
        old_sizes = former_sizes(models)
        old_plan = resolve(plan.arguments, Session(sizes=old_sizes))
        old_name = _digest(_without(old_plan.settings, INCIDENTAL), signatures, files, plan.rules)
        old_models = progress.get(f"identities {old_name}")
        if old_models and all(name != old_name for name, *_ in progress.starting("settings ")):
            identity = Identity(old_name, old_models, old_sizes)
    progress.put(f"settings {key}", list(identity))
    return identity


def _has_lasting_identity(model: Model) -> bool:
    """A user's own model gets a new one in each process, unless it sets its own."""
    return type(model).identity is not Model.identity or not model.identity.startswith(f"{model.name}#")


def _without(options: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _digest(*parts: Any) -> str:
    return digest(json.dumps(parts, sort_keys=True, default=str))
