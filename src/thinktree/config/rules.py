"""Makes what decides an answer: the task, and the user's own checks."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from thinktree.checks.command import CommandCheck, CommandMetric
from thinktree.checks.metric import FunctionMetric
from thinktree.checks.schema import SchemaCheck
from thinktree.checks.shape import Shape, Typed, of_choices
from thinktree.config import tuning
from thinktree.config.recipe import COMMANDS, Recipe, signature
from thinktree.config.registry import BUILT_IN, Part
from thinktree.config.session import Session
from thinktree.config.task_files import blaming, functions_in
from thinktree.core.abilities import RunsCommands
from thinktree.core.errors import InputError
from thinktree.core.options import parameters_of
from thinktree.core.task import Task
from thinktree.runtime.verifier import Checker, none_fails
from thinktree.tasks.reason import Reason
from thinktree.tasks.shaped import Shaped
from thinktree.tasks.tools import Toolbox, WithTools
from thinktree.tasks.tools.mcp_server import McpServer
from thinktree.tasks.whole_answer import WholeAnswer


def task_part(recipe: Recipe, session: Session) -> Part:
    return session.part("task", recipe.objects.get("task", recipe.settings.task or "reason"))


def make_task(recipe: Recipe, session: Session, capabilities: Collection[str] = ()) -> tuple[Task, list[Checker]]:
    settings, part = recipe.settings, task_part(recipe, session)
    own = {name: value for name, value in recipe.tuning.items() if name in part.options}
    options = settings.given | recipe.tuning | tuning.checked(own, [part], session)
    options |= {"capabilities": sorted(capabilities)}
    alike = (part.make, *(repr(options.get(name)) for name in parameters_of(part.make))) if part.make else id(part.made)
    task = session.once(alike, lambda: blaming(recipe.files().get("task"), lambda: part.build(options, recipe.kept)))
    if "tests" in recipe.tuning and "tests" not in part.options and part.name in BUILT_IN["task"]:
        raise InputError(f"--tests is for --task code, not {task.name}. For another task, use --check.")
    metric, seconds = recipe.command("minimize") or recipe.command("maximize"), settings.check_seconds
    if isinstance(task, RunsCommands):
        check, holdout = recipe.command("check"), recipe.command("holdout")
        return task.judged_by(recipe.folder, check, metric, holdout, recipe.sign, seconds), []
    if recipe.command("holdout"):
        raise InputError("--holdout is for 'thinktree improve'. Leave it out.")
    shape, toolbox = _shape(recipe, session), _toolbox(recipe, session)
    schema = recipe.objects.get("schema", settings.schema)
    fits = None if schema is None else SchemaCheck(schema, of_text=bool(shape and shape.is_text))
    checkers: list[Checker] = [fits] if fits else []
    for scores, command in enumerate((recipe.command("check"), metric)):
        if command:  # shared, since a command runs on one answer at a time
            make = functools.partial(_checker, command, recipe.folder, seconds or 60, bool(scores))
            checkers.append(session.once(("check", scores, repr(command)), make))
    if (shape or toolbox) and type(task) is not Reason:
        raise InputError(
            f"Typed answers and tools are for plain questions, not for the task '{task.name}'. Leave one out."
        )
    if toolbox:
        task = WithTools(toolbox, shape, capabilities, settings.tool_calls or 50, settings.tool_seconds or 30)
    elif shape:
        task = Shaped(shape, capabilities)
    if checkers and type(task) is Reason:
        task = WholeAnswer(fits and fits.schema, capabilities)
    return task, checkers


def _shape(recipe: Recipe, session: Session) -> Shape | None:
    settings, objects = recipe.settings, recipe.objects
    ways = {
        Typed: objects.get("output_type"),
        Shape: objects.get("output_schema", settings.output_schema),
        of_choices: settings.choices,
    }
    given: list[tuple[Any, Any]] = [(make, value) for make, value in ways.items() if value is not None]
    if len(given) > 1:
        raise InputError("Give the answer one shape: output_type, --output-schema or --choices.")
    if not given:
        return None
    make, value = given[0]
    fresh: Callable[[], Shape] = functools.partial(make, value)
    return fresh() if isinstance(value, Mapping) else session.once(("shape", repr(value)), fresh)  # a server meets many


def _toolbox(recipe: Recipe, session: Session) -> Toolbox | None:
    given, commands = recipe.objects.get("tools", recipe.settings.tools) or (), recipe.settings.mcp or ()
    env = recipe.settings.env or ()

    def make() -> Toolbox:
        functions = [
            each for item in given for each in (functions_in(recipe.folder / item) if isinstance(item, str) else [item])
        ]
        servers = [McpServer(command, recipe.folder, env) for command in commands]
        session.closers.append((toolbox := Toolbox(functions, servers, recipe.settings.mcp_allow or ())).close)
        return toolbox

    return session.once(("tools", repr(given), repr(commands), repr(env)), make) if given or commands else None


def version(recipe: Recipe, session: Session, task: Task, checkers: list[Checker]) -> str:
    """All that is known to decide a verdict. Paths are left out, since a run may be resumed from another folder."""
    settings, objects = recipe.settings, recipe.objects
    commands = [each for each in (*checkers, *getattr(task, "checkers", ())) if isinstance(each, CommandCheck)]
    files = sorted(recipe.fingerprints(*(path for each in commands for path in each.scripts())).values())
    own = [objects[name] for name in ("task", *COMMANDS) if name in objects]
    code = [session.once(("signature", id(each)), functools.partial(signature, each)) for each in own]
    names = recipe.tuning.keys() & task_part(recipe, session).options.keys() - {"tests"}
    tuned = [(name, recipe.tuning[name]) for name in sorted(names)]
    return repr(
        (
            *(getattr(settings, name) for name in COMMANDS),
            settings.check_seconds,
            objects.get("schema"),
            files,
            code,
            tuned,
        )
    )


def _checker(check: Any, folder: Path, seconds: float, scores: bool) -> Checker:
    if isinstance(check, str | list | tuple):
        return (CommandMetric if scores else CommandCheck)(check, folder, seconds)
    try:
        inspect.signature(check).bind("problem", "answer")
    except TypeError:
        raise InputError(
            "A check or a score is a command, or a function of two arguments: check(problem, answer)."
        ) from None
    except ValueError:
        pass  # a built-in with no signature
    return FunctionMetric(check) if scores else none_fails(check)
