"""Names to objects: the built-in parts, plug-ins by entry point, and users' task files."""

import importlib.util
import inspect
import pkgutil
import sys
import traceback
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError, ThinktreeError, unknown
from thinktree.core.task import Task
from thinktree.runtime.files import user_path

# Imported only when chosen. A factory gets those options that its parameters name.
BUILT_IN = {
    "task": {
        "reason": "tasks.reason:Reason",
        "game24": "tasks.game24:Game24",
        "crossword": "tasks.crossword:Crossword",
        "writing": "tasks.writing:Writing",
        "code": "tasks.code:Code",
    },
    "method": {
        "io": "searches.chains:Chains",
        "cot": "searches.chains:Chains",
        "self-consistency": "searches.chains:Chains",
        "guarded-vote": "searches.chains:GuardedVote",
        "best-of-n": "searches.chains:Chains",
        "refine": "searches.chains:Refine",
        "beam": "searches.beam:Beam",
        "bfs": "searches.beam:Beam",
        "dfs": "searches.dfs:DepthFirst",
        "mcts": "searches.mcts:MonteCarlo",
        "tout-beam": "searches.uncertain:UncertainBeam",
        "tout-dfs": "searches.uncertain:UncertainDepthFirst",
    },
    "proposer": {
        "sample": "proposers.written:Sampling",
        "list": "proposers.written:Listing",
        "legal": "proposers.moves:Legal",
        "ranked": "proposers.moves:Ranked",
    },
    "judge": {
        "value": "judges.value:Value",
        "vote": "judges.vote:Vote",
        "consensus": "judges.consensus:Consensus",
        "tests": "judges.rules:Tests",
        "oracle": "judges.rules:Oracle",
        "random": "judges.rules:Random",
    },
}


def factory(kind: str, name: str, also: tuple[str, ...] = ()) -> Any:
    """What makes the part of this name. `also` lists other valid names, for the error."""
    built_in = BUILT_IN.get(kind, {})
    if target := built_in.get(name.lower()):
        return pkgutil.resolve_name(f"thinktree.{target}")
    plug_ins = entry_points(group=f"thinktree.{kind}s")
    if name not in plug_ins.names:
        raise unknown(kind, name, [*built_in, *plug_ins.names, *also])
    try:
        return plug_ins[name].load()
    except Exception as error:
        raise InputError(f"The {kind} plug-in '{name}' fails to load ({error!r}). Reinstall or remove it.") from error


def build(make: Any, options: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(make).parameters
    return make(**{name: options[name] for name in parameters if options.get(name) is not None})


def task_file(name: str) -> Path | None:
    """The file that a --task names, if it names one."""
    path = name.rpartition(":")[0] if ".py:" in name.lower() else name
    return user_path(path) if path.lower().endswith((".toml", ".py")) else None


def make_task(task: Any, options: Mapping[str, Any]) -> Task:
    if isinstance(task, str) and (path := task_file(task)):
        if path.suffix.lower() == ".toml":
            from thinktree.tasks.toml_task import TomlTask

            return TomlTask(path, options.get("check_seconds", 60))
        try:
            task = build(_task_class(path, task.rpartition(":")[2] if ".py:" in task.lower() else None), options)
        except ThinktreeError:
            raise
        except (Exception, SystemExit) as error:
            raise blame(path, error) or InputError(f"{path} cannot be loaded: {error!r}.") from error
    elif isinstance(task, str | type):
        task = build(factory("task", task) if isinstance(task, str) else task, options)
    if not isinstance(task, Task):
        raise InputError(f"A task is a name, a file or a thinktree.Task, not {type(task).__name__}.")
    return task


def blame(path: Path, error: BaseException) -> InputError | None:
    """An error raised by the user's own file, with the line that raised it."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) == path.resolve()]
    if isinstance(error, SyntaxError):
        return InputError(f"{error.filename or path}, line {error.lineno}: {error.msg}.")
    return InputError(f"{path}, line {lines[-1]}: {type(error).__name__}: {error}") if lines else None


def _task_class(path: Path, name: str | None) -> Any:
    spec = importlib.util.spec_from_file_location(f"thinktree_task_{path.stem}", path.resolve())
    if not path.is_file() or not spec or not spec.loader:
        raise InputError(f"Cannot read {path}: there is no such file. Check the path.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # it may import the files beside it, as a script can
    spec.loader.exec_module(module)
    tasks = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Task) and (value.__module__ == spec.name or key == name)
    }
    if not tasks:
        raise InputError(f"{path} defines no task. Write a subclass of thinktree.Task there.")
    if name is None and len(tasks) > 1:
        raise InputError(
            f"{path} defines several tasks ({', '.join(tasks)}). Name one, as in {path}:{next(iter(tasks))}."
        )
    if name is not None and name not in tasks:
        raise unknown(f"task in {path}:", name, tasks)
    return tasks[name or next(iter(tasks))]
