"""What a run stores of how it was set up, and how it is set up again from that."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from thinktree.api.recipe import Recipe, plain_options
from thinktree.api.registry import BUILT_IN
from thinktree.core.errors import InputError
from thinktree.core.records import Record
from thinktree.runtime.run import Plan

log = logging.getLogger("thinktree")

_OF_ONE_MODEL = ("base_url", "price", "extra_body", "reasoning_effort", "context")
_CHANGE_SAMPLES = ("extra_body", "reasoning_effort", "precision")


def without_secrets(options: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    """Options without headers, and with servers' addresses as they are in force, but free of credentials."""
    public = {name: value for name, value in options.items() if value is not None and name != "header"}
    if plan.sampler.model.name.startswith("openai:") and os.environ.get("OPENAI_BASE_URL"):
        public["base_url"] = True
    for name, sampler in (("base_url", plan.sampler), ("judge_base_url", plan.judge_sampler)):
        if public.pop(name, None) and hasattr(sampler.model, "base_urls"):
            public[name] = list(sampler.model.base_urls)
    return public


def write_setup(problem: str, recipe: Recipe, plan: Plan) -> Record:
    """All that it takes to resume a run from any folder, but for keys, headers and the user's Python objects."""
    settings = without_secrets(recipe.settings.given, plan)
    for name, path in recipe.files().items():
        settings[name] = f"{path}:{settings[name].rpartition(':')[2]}" if ".py:" in settings[name] else str(path)
    for name in ("model", "judge_model"):
        if (source := settings.get(name, "").partition("local:")[2]) and Path(source).is_dir():
            settings[name] = f"local:{Path(source).resolve()}"
    if (judge := settings.get("judge")) and judge not in BUILT_IN["judge"] and Path(judge).is_dir():
        settings["judge"] = str(Path(judge).resolve())
    samplers = {"model": plan.sampler, "judge": plan.judge_sampler}
    objects = {name: value for name, value in recipe.objects.items() if name != "api_key" and name not in settings}
    data = {name: objects.pop(name) for name in ("history", "schema", "check") if not callable(objects.get(name, id))}
    return {
        "problem": problem,
        "settings": settings,
        "data": data,
        "objects": list(objects),
        "headers": bool(recipe.settings.header),
        "identities": {f"{role} {sampler.model.name}": sampler.identity for role, sampler in samplers.items()},
        "files": recipe.fingerprints(),
        "folder": str(recipe.folder),
    }


def read_setup(run: str, setup: Record, arguments: Mapping[str, Any]) -> tuple[Recipe, dict[str, str]]:
    """A stored run's recipe, as `arguments` change it, and the identities under which its samples are stored."""
    changes = plain_options({name: value for name, value in arguments.items() if value is not None})
    if missing := [name for name in setup["objects"] if name not in changes]:
        again = ", ".join(f"{name}=..." for name in missing)
        raise InputError(f"This run used your own Python objects. Pass them again: thinktree.resume({run!r}, {again})")
    if setup["headers"] and "header" not in changes:
        log.warning("Headers are never stored. If the server needs them, give --header again.")
    settings = dict(setup["settings"])
    changed = {name for name, value in changes.items() if value != settings.get(name)}
    if "model" in changed:
        settings = {name: value for name, value in settings.items() if name not in _OF_ONE_MODEL}
    if arguments.get("budget"):
        settings = {name: value for name, value in settings.items() if not name.startswith("budget_")}
    recipe = Recipe.of(settings | setup["data"] | changes, None if "check" in changed else Path(setup["folder"]))
    for path, fingerprint in recipe.fingerprints().items():
        if setup["files"].get(path, fingerprint) != fingerprint:
            log.warning("%s has changed since this run. Samples are reused only where the prompts are the same.", path)
    return recipe, {} if changed & set(_CHANGE_SAMPLES) else setup["identities"]
