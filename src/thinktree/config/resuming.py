"""What a run stores of how it was set up, and how it is set up again from that."""

import dataclasses
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.config.assembly import Assembly
from thinktree.config.models import former_sizes
from thinktree.config.recipe import COMMANDS, Recipe, plain_options
from thinktree.config.registry import BUILT_IN
from thinktree.core.errors import InputError
from thinktree.core.records import Record
from thinktree.runtime.parts import Plan

log = logging.getLogger("thinktree")

# Options that version 0.1.0 lacked, at the values that say what it did.
FORMER_DEFAULTS: dict[str, dict[str, Any]] = {
    "the task 'reason'": {"examples": True},
    "the task 'writing'": {"own_words": 0},
    "the method 'mcts'": {"backup": "mean"},
}
_OF_ONE_MODEL = ("base_url", "price", "extra_body", "reasoning_effort", "context")
_CHANGE_SAMPLES = ("extra_body", "reasoning_effort", "judge_extra_body", "judge_reasoning_effort", "precision")
_CHANGE_DEFAULTS = {"task", "method", "preset", "model", "models", "judge_model"}
_KEEP_PROMPTS = (
    "budget_",
    "base_url",
    "judge_base_url",
    "escalate_base_url",
    "header",
    "api_key",
    "timeout",
    "concurrency",
    "rpm",
    "tpm",
)


class Resumed(NamedTuple):
    run: str
    problem: str
    recipe: Recipe
    identities: dict[str, str]  # under which its models' samples are stored
    sizes: dict[str, str]  # its models' size classes
    changed: set[str]
    expected: list[Record]  # the calls that a replay will make again


def without_secrets(options: Mapping[str, Any], plan: Plan) -> dict[str, Any]:
    """Options without headers, and with servers' addresses as they are in force, but free of credentials."""
    public = {name: value for name, value in options.items() if value is not None and name != "header"}
    if plan.sampler.model.name.startswith("openai:") and os.environ.get("OPENAI_BASE_URL"):
        public["base_url"] = True
    for name, sampler in (("base_url", plan.sampler), ("judge_base_url", plan.judge_sampler)):
        if public.pop(name, None) and hasattr(sampler.model, "base_urls"):
            public[name] = list(sampler.model.base_urls)
    if "escalate_base_url" in public:
        public["escalate_base_url"] = [re.sub(r"(?<=//)[^/]*@|\?.*", "", url) for url in public["escalate_base_url"]]
    return public


def write_setup(problem: str, recipe: Recipe, assembly: Assembly) -> Record:
    """All that it takes to resume a run from any folder, but for keys, headers and the user's Python objects."""
    settings = without_secrets(assembly.given, assembly.plan)
    for name, path in recipe.files().items():
        settings[name] = f"{path}:{settings[name].rpartition(':')[2]}" if ".py:" in settings[name] else str(path)
    for name in ("model", "judge_model"):
        if (source := settings.get(name, "").partition("local:")[2]) and Path(source).is_dir():
            settings[name] = f"local:{Path(source).resolve()}"
    defaults = {str(part): {each.field: each.default for each in part.options.values()} for part in assembly.parts}
    defaults = {part: own | recipe.kept.get("defaults", {}).get(part, {}) for part, own in defaults.items()}
    samplers = [("model", each) for each in assembly.plan.samplers.values()] + [("judge", assembly.plan.judge_sampler)]
    samplers += [("model", assembly.escalation.plan.sampler)] if assembly.escalation else []
    settings |= {"tools": [str(recipe.folder / path) for path in settings["tools"]]} if "tools" in settings else {}
    objects = {name: value for name, value in recipe.objects.items() if name != "api_key" and name not in settings}
    data = {
        name: objects.pop(name)
        for name in ("history", "schema", "output_schema", *COMMANDS)
        if not callable(objects.get(name, id))
    }
    return {
        "problem": problem,
        "settings": settings,
        "defaults": defaults,
        "data": data,
        "objects": list(objects),
        "headers": bool(recipe.settings.header),
        "identities": {f"{role} {sampler.model.name}": sampler.identity for role, sampler in samplers},
        "sizes": {sampler.model.name: "small" if sampler.small else "large" for _, sampler in samplers},
        "files": recipe.fingerprints(),
        "folder": str(recipe.folder),
    }


def read_setup(setup: Record, record: Record, arguments: Mapping[str, Any]) -> Resumed:
    """A stored run under the settings that it began with, but for those that `arguments` change."""
    run, began = record["run"], record["settings"]
    if not Path(setup["folder"]).is_dir():
        setup = _moved_here(setup)
    changes = plain_options({name: value for name, value in arguments.items() if value is not None})
    if missing := [name for name in setup["objects"] if name not in changes]:
        again = ", ".join(f"{name}=..." for name in missing)
        raise InputError(f"This run used your own Python objects. Pass them again: thinktree.resume({run!r}, {again})")
    if setup["headers"] and "header" not in changes:
        log.warning("Headers are never stored. If the server needs them, give --header again.")
    settings = dict(setup["settings"])
    changed = {name for name, value in changes.items() if value != (settings | setup["data"]).get(name)} - {
        *setup["objects"]
    }
    if "model" in changed:
        settings = {name: value for name, value in settings.items() if name not in _OF_ONE_MODEL}
    if arguments.get("budget"):
        settings = {name: value for name, value in settings.items() if not name.startswith("budget_")}
    # Another method, task or model gets its own defaults, as does a question that is given its first check.
    afresh = changed & (_CHANGE_DEFAULTS | ({"check", "schema"} - {*settings, *setup["data"]}))
    if not afresh and settings.get("judge") in BUILT_IN["judge"]:
        settings["judge"] = began["judge"]  # version 0.1.0 overruled it in a vote
    recipe = Recipe.of(settings | setup["data"] | changes, None if "check" in changed else Path(setup["folder"]))
    if not afresh:
        kept = {name: value for name, value in began.items() if name not in (*setup["settings"], "task", "model")}
        defaults = setup.get("defaults", {})
        defaults |= {part: old | defaults.get(part, {}) for part, old in FORMER_DEFAULTS.items()}
        recipe = dataclasses.replace(recipe, kept={"settings": kept, "defaults": defaults})
    edited = [path for path, now in recipe.fingerprints().items() if setup["files"].get(path, now) != now]
    for path in edited:
        log.warning("%s has changed since this run. Samples are reused only where the prompts are the same.", path)
    same = not edited and all(name.startswith(_KEEP_PROMPTS) for name in changed)
    identities = {} if changed & set(_CHANGE_SAMPLES) else setup["identities"]
    sizes = setup.get("sizes") or former_sizes(setup["identities"])
    return Resumed(run, setup["problem"], recipe, identities, sizes, changed, _searched(record) if same else [])


def _moved_here(setup: Record) -> Record:
    """The setup of a run whose folder is gone, with the current folder in its place."""
    old, new = setup["folder"], str(Path.cwd())

    def moved(value: Any) -> Any:
        if isinstance(value, list):
            return [moved(item) for item in value]
        for prefix in ("", "local:"):
            if isinstance(value, str) and value.startswith(prefix + old + os.sep):
                return prefix + new + value.removeprefix(prefix + old)
        return value

    settings = {name: moved(value) for name, value in setup["settings"].items()}
    files = {moved(path): fingerprint for path, fingerprint in setup["files"].items()}
    runs_commands = {*COMMANDS, "mcp"} & {*settings, *setup["data"]}
    if runs_commands or settings != setup["settings"]:
        log.warning("This run began in %s, which is gone. It goes on in the current folder.", old)
    return setup | {"folder": new, "settings": settings, "files": files}


def _searched(record: Record) -> list[Record]:
    """Without the calls that finish and judge an answer once a budget is spent: a larger budget skips those."""
    calls: list[Record] = record["tree"]["calls"]
    for role in ("judge", "attempt") if record["stopped"] == "budget" else ():
        while len(calls) > 1 and calls[-1]["role"] == role:
            calls.pop()
    return calls
