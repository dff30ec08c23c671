"""The `solve` command that runs an arm: where its requests go and what they ask, but no key and no header."""

import shlex

from thinktree.bench.arms import listed
from thinktree.config.arguments import Arguments
from thinktree.config.effects import unused, without_effect
from thinktree.config.plan import Plan
from thinktree.core.options import flag
from thinktree.core.records import Record


def solve_options(arguments: Arguments, plan: Plan) -> Record | None:
    """None if the arguments hold Python objects: a command without them would ask something else, or someone else."""
    if arguments.objects.keys() - {"api_key"}:
        return None
    given = arguments.settings.given | arguments.part_options
    idle = without_effect(plan, [*given, "judge_base_url"])
    left_out = {"header", "seed", "base_url", "judge_base_url", "escalate_base_url", *unused(plan)}
    options = {name: value for name, value in given.items() if name not in left_out}
    if not plan.escalation:
        options = {name: value for name, value in options.items() if not name.startswith("escalate_")}
    for name, path in arguments.files().items():
        class_name = str(options.get(name)).partition(".py:")[2]
        options[name] = f"{path}:{class_name}" if class_name else str(path)
    return options | {name: urls for name, urls in _addresses(arguments, plan).items() if name not in idle}


def _addresses(arguments: Arguments, plan: Plan) -> Record:
    """As they are in force, so that the command needs no variable of this shell. A model shows no credentials."""
    first = plan.sampler.model
    models = {"base_url": first}
    others = {"judge_base_url": plan.judge_sampler.model}
    if plan.escalation:
        others["escalate_base_url"] = plan.escalation.sampler.model
    for name, model in others.items():
        # A model with no address of its own shares the first one's, and with it the headers.
        if getattr(arguments.settings, name) or model.name.partition(":")[0] != first.name.partition(":")[0]:
            models[name] = model
    return {name: list(model.base_urls) for name, model in models.items() if hasattr(model, "base_urls")}


def has_credentials(options: Record) -> bool:
    """Whether the bench may have sent credentials that its command lacks."""
    urls = [url for name, value in options.items() if name.endswith("base_url") for url in listed(value)]
    return bool(options.get("header") or options.get("api_key")) or any("@" in url or "?" in url for url in urls)


def flags(options: Record) -> str:
    words = []
    for name, values in options.items():
        for value in listed(values):
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            elif str(value).startswith("-"):
                words.append(f"{flag(name)}={value}")
            else:
                words += [flag(name), str(value)]
    return shlex.join(words)


def command(options: Record) -> str:
    return f'thinktree solve {flags(options)} "PROBLEM"'
