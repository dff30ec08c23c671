"""Makes the parts of a run from its recipe. Nothing is called."""

import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

from thinktree.config import defaults, registry, rules, tuning
from thinktree.config.models import capabilities_of
from thinktree.config.recipe import Recipe
from thinktree.config.registry import Part
from thinktree.config.session import Session
from thinktree.config.trained import trained_judge
from thinktree.core.abilities import Experiments
from thinktree.core.errors import InputError
from thinktree.core.model import Model
from thinktree.judges.rules import FunctionJudge
from thinktree.judges.trained import Trained
from thinktree.runtime.bridge import bridged
from thinktree.runtime.parts import Judge, Plan
from thinktree.runtime.run import Search
from thinktree.runtime.sampler import Sampler

_LACKS = {
    "tokens": "is not known both to give logprobs and to continue a reply. Use an embedded model, or name the server's "
    "kind if it is one that does: llamacpp:NAME, vllm:NAME or sglang:NAME"
}


class Assembly(NamedTuple):
    search: Search
    plan: Plan
    parts: list[Part]
    given: dict[str, Any]  # the user's options, checked
    options: dict[str, Any]  # all that are in force
    unused: set[str]  # the options given that no part takes
    escalation: "Assembly | None" = None  # the second model's search

    @property
    def models(self) -> dict[str, Model]:
        """By role and name."""
        plan = self.plan
        found = {f"model {sampler.model.name}": sampler.model for sampler in plan.samplers.values()}
        found |= self.escalation.models if self.escalation else {}
        judge = plan.judge_sampler.model
        return found | ({} if plan.judge_sampler is plan.sampler else {f"judge {judge.name}": judge})


def assemble(recipe: Recipe, session: Session) -> Assembly:
    settings, objects = recipe.settings, recipe.objects
    models, judge_model = session.models(recipe)
    capabilities = capabilities_of(models[0], session.sizes)
    task, checkers = rules.make_task(recipe, session, capabilities)
    proposers = [session.part("proposer", each) for each in recipe.several("proposer")]

    # Objects stand in the settings under their classes' names.
    names = {str(kind): session.part(kind, objects[kind]).name for kind in ("method", "judge") if kind in objects}
    names |= {"proposer": proposers[0].name} if proposers else {}
    names |= {"judge_model": judge_model.name} if judge_model else {}
    asked, small = settings.given | recipe.tuning | names, "small" in capabilities
    usual = recipe.kept.get("settings") or defaults.usual_options(
        asked, task, small, objects.get("method"), bool(recipe.sign)
    )
    options = {**usual, **asked}

    method = session.part("method", objects.get("method", options["method"]))
    proposers = proposers or [
        session.part("proposer", each) for each in options.get("proposers") or [options["proposer"]]
    ]
    judge = session.part("judge", _judge(recipe, options["judge"]))
    parts = [method, judge, *proposers, rules.task_part(recipe, session)]
    given = settings.given | tuning.checked(recipe.tuning, parts, session)
    options = tuning.applied(method, options | given | names, given)
    if isinstance(judge.made, FunctionJudge | Trained) and options.get("samples") and "samples" in given:
        judge = judge._replace(made=dataclasses.replace(judge.made, samples=given["samples"]))
    search, judge_made, *proposers_made = (part.build(options, recipe.kept) for part in (method, judge, *proposers))
    for each in (*proposers_made, judge_made):
        each.suit(task)

    if missing := set(registry.traits(search).needs) - set(models[0].capabilities):
        lacks = " and ".join(_LACKS.get(each, f"has no capability '{each}'") for each in sorted(missing))
        raise InputError(f"{models[0].name} cannot run {method}: it {lacks}. Or choose another --method.")

    system = [{"role": "system", "content": settings.system}] if settings.system else []
    history = [{"role": str(turn["role"]), "content": str(turn["content"])} for turn in objects.get("history", ())]

    def sampler(role: str, model: Model) -> Sampler:
        identity = session.identities.get(f"{role} {model.name}") or model.identity
        small = "small" in capabilities_of(model, session.sizes)
        return Sampler(
            model,
            identity,
            options["temperature"],
            (*system, *history),
            (options.get("top_p"), options.get("min_p")),
            small,
        )

    samplers = _by_name((model.name, sampler("model", model)) for model in models)
    plan = Plan(
        task=bridged(task),
        proposers=_by_name(zip((part.name for part in proposers), proposers_made, strict=True)),
        samplers=samplers,
        judge=judge_made,
        judge_sampler=sampler("judge", judge_model) if judge_model else samplers[models[0].name],
        checkers=checkers,
        sign=recipe.sign,
        rules=rules.version(recipe, session, task, checkers),
        **{name: options.get(name) for name in ("seed", "patience", "depth", "step_tokens", "answer_tokens")},  # type: ignore[arg-type]
    )
    shape = vars(search) if dataclasses.is_dataclass(search) and method.make else {}
    shape = {name: value for name, value in shape.items() if isinstance(value, int | float | str | None)}
    in_force = {"task": task.name} | options | shape | {"model": models[0].name}
    escalation = assemble(recipe.escalated(), session) if settings.escalate_to or "escalate_to" in objects else None
    if escalation and isinstance(task, Experiments):
        raise InputError("--escalate-to is not for 'thinktree improve'. Give it both models with --models.")
    in_force |= {"escalate_to": escalation.plan.sampler.model.name} if escalation else {}
    unused = tuning.unused(recipe, parts, registry.traits(search))
    return Assembly(search, plan, parts, given, in_force, unused, escalation)


def _judge(recipe: Recipe, name: str) -> Any:
    """A function or a folder made into a judge. Anything else stays as it was given."""
    judge = recipe.objects.get("judge") or trained_judge(name, recipe.settings.device) or name
    return FunctionJudge(judge) if callable(judge) and not isinstance(judge, Judge | type) else judge


def _by_name(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, thing in pairs:
        found[f"{name} {len(found) + 1}" if name in found else name] = thing
    return found
