"""A call's arguments, sorted into plain settings and the user's own objects, and made into the parts of a run."""

import dataclasses
import hashlib
import inspect
import json
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinktree.api import defaults, registry
from thinktree.api.models import make_model, model_name
from thinktree.api.settings import ModelOptions, Settings
from thinktree.api.trained import judge_folder, trained_judge
from thinktree.core.errors import InputError
from thinktree.core.model import Model, Price
from thinktree.core.task import Task
from thinktree.core.usage import Budget
from thinktree.judges.rules import FunctionJudge
from thinktree.runtime.files import user_path
from thinktree.runtime.parts import Judge, Proposer, Search
from thinktree.runtime.run import Plan
from thinktree.runtime.sampler import Sampler
from thinktree.runtime.verifier import Checker, none_fails
from thinktree.tasks.checkers import CommandCheck, SchemaCheck
from thinktree.tasks.reason import Reason
from thinktree.tasks.whole_answer import WholeAnswer

_PARTS = ("task", "method", "proposer", "judge", "model", "judge_model", "check", "schema")  # a name, or an object
_PYTHON_ONLY = ("api_key", "history")


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    objects: dict[str, Any]
    folder: Path  # where a check command runs

    @classmethod
    def of(cls, arguments: Mapping[str, Any], folder: Path | None = None) -> "Recipe":
        options = {name: value for name, value in arguments.items() if value is not None}
        objects = {
            name: options.pop(name) for name in _PARTS if not isinstance(options.get(name, ""), str | os.PathLike)
        }
        objects |= {name: options.pop(name) for name in _PYTHON_ONLY if name in options}
        settings = Settings.of(plain_options(options))
        seed = secrets.randbelow(10**9) if settings.seed is None else settings.seed
        model = None if "model" in objects else model_name(settings)
        return cls(dataclasses.replace(settings, seed=seed, model=model), objects, folder or Path.cwd())

    def files(self) -> dict[str, Path]:
        """The user's files that the run depends on, by option."""
        paths = {
            "task": registry.task_file(self.settings.task or ""),
            "schema": self.settings.schema,
            "tests": self.settings.tests,
            "judge": judge_folder(self.settings.judge or ""),
        }
        return {name: user_path(path).resolve() for name, path in paths.items() if path}

    def fingerprints(self) -> dict[str, str]:
        return {
            str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in self.files().values() if path.is_file()
        }

    def make(self, identities: Mapping[str, str]) -> tuple[Search, Plan, dict[str, Any]]:
        """The search, its plan, and all the options in force. `identities` are a resumed run's models' own."""
        settings, objects = self.settings, self.objects
        model = make_model(settings, objects.get("model"), objects.get("api_key"))
        judge_model = self._judge_model() or model
        task, checkers = self.task(model.embedded)
        chosen = {name: type(objects[name]).__name__ for name in ("method", "proposer", "judge") if name in objects}
        second = {} if judge_model is model else {"judge_model": judge_model.name}
        options = defaults.complete(settings.given | chosen | second, task, model.embedded)
        search = self._part("method", Search, options)
        proposer, judge = self._part("proposer", Proposer, options), self._part("judge", Judge, options)
        proposer.suit(task)
        judge.suit(task)
        for each, flag in ((model, "--price"), (judge_model, "--judge-price")):
            if settings.budget_usd is not None and each.price is None:
                raise InputError(
                    f"A dollar budget needs the price of {each.name}, which is unknown. "
                    f"Give {flag} IN,OUT in dollars per million tokens (a Model of your own has `price`), "
                    "or set --budget-tokens."
                )
        system = ({"role": "system", "content": settings.system},) if settings.system else ()
        history = tuple(
            {"role": str(turn["role"]), "content": str(turn["content"])} for turn in objects.get("history", ())
        )

        def sampler(role: str, model: Model) -> Sampler:
            identity = identities.get(f"{role} {model.name}") or model.identity
            return Sampler(model, identity, options["temperature"], system + history)

        main = sampler("model", model)
        plan = Plan(
            task=task,
            proposer=proposer,
            judge=judge,
            sampler=main,
            judge_sampler=main if judge_model is model else sampler("judge", judge_model),
            checkers=checkers,
            **{name: options.get(name) for name in ("seed", "depth", "step_tokens", "answer_tokens")},  # type: ignore[arg-type]
        )
        shape = vars(search) if dataclasses.is_dataclass(search) and "method" not in objects else {}
        return search, plan, {"task": task.name} | options | shape | {"model": model.name}

    def task(self, embedded: bool = False) -> tuple[Task, list[Checker]]:
        """The task, and the user's checks of its answers."""
        settings, checkers = self.settings, list[Checker]()
        task = registry.make_task(
            self.objects.get("task", settings.task or "reason"), settings.given | {"embedded": embedded}
        )
        if settings.tests and task.name != "code" and "task" not in self.objects and not self.files().get("task"):
            raise InputError(f"--tests is for --task code, not {task.name}. For another task, use --check.")
        schema = self.objects.get("schema", settings.schema)
        fits = None if schema is None else SchemaCheck(schema)
        checkers += [fits] if fits else []
        if check := self.objects.get("check", settings.check):
            checkers.append(_checker(check, self.folder, settings.check_seconds or 60))
        if checkers and type(task) is Reason:
            task = WholeAnswer(fits and fits.schema, embedded)
        return task, checkers

    def _judge_model(self) -> Model | None:
        settings, given = self.settings, self.objects.get("judge_model")
        if given is None and settings.judge_model is None:
            return None
        # The first model's address, headers and key go only to the first model's server.
        provider = (settings.judge_model or "").partition(":")[0]
        same = provider == (settings.model or "").partition(":")[0] and not settings.judge_base_url
        options = dataclasses.replace(
            settings if same else ModelOptions(base_url=settings.judge_base_url, timeout=settings.timeout),
            model=settings.judge_model,
            price=settings.judge_price,
        )
        return make_model(options, given, self.objects.get("api_key") if same else None)

    def _part(self, kind: str, base: type, options: Mapping[str, Any]) -> Any:
        part = self.objects.get(kind)
        if kind == "judge" and part is None:
            part = trained_judge(options[kind], self.settings.device, options.get("samples") and self.settings.samples)
        part = part or registry.factory(kind, options[kind])
        part = registry.build(part, options) if isinstance(part, type) else part
        if kind == "judge" and not isinstance(part, Judge) and callable(part):
            part = FunctionJudge(part)
            part.samples = (options.get("samples") and self.settings.samples) or 1
        if not isinstance(part, base):
            raise InputError(f"A {kind} is a name or a thinktree.{base.__name__}, not {type(part).__name__}.")
        return part


def plain_options(options: dict[str, Any]) -> dict[str, Any]:
    """Python's richer forms of some options, as the command line writes them."""
    options = dict(options)
    budget = options.pop("budget", Budget())
    if not isinstance(budget, Budget):
        raise InputError(f"budget must be a thinktree.Budget, as in Budget(usd=0.05), not {budget!r:.40}.")
    options |= {f"budget_{unit}": limit for unit, limit in vars(budget).items() if limit is not None}
    for name in ("price", "judge_price"):
        if isinstance(price := options.get(name), Price | tuple | list):
            options[name] = ",".join(map(str, dataclasses.astuple(price) if isinstance(price, Price) else price))
    if isinstance(options.get("header"), Mapping):
        options["header"] = [f"{name}: {value}" for name, value in options["header"].items()]
    if isinstance(options.get("extra_body"), Mapping):
        options["extra_body"] = json.dumps(options["extra_body"])
    return options


def _checker(check: Any, folder: Path, seconds: float) -> Checker:
    if isinstance(check, str | list | tuple):
        return CommandCheck(check, folder, seconds)
    try:
        inspect.signature(check).bind("problem", "answer")
    except TypeError:
        raise InputError("A check is a command, or a function of two arguments: check(problem, answer).") from None
    except ValueError:
        pass  # a built-in with no signature
    return none_fails(check)
