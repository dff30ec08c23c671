"""Loads a task, or tools, from the user's own file."""

import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from thinktree.core.errors import InputError, ThinktreeError, unknown
from thinktree.core.task import Task
from thinktree.runtime.files import user_path
from thinktree.runtime.stray_output import users_code

T = TypeVar("T")


def task_file(name: str) -> Path | None:
    """The file that a --task names, if it names one."""
    path = name.rpartition(":")[0] if ".py:" in name.lower() else name
    return user_path(path) if path.lower().endswith((".toml", ".py")) else None


def task_class(name: str, path: Path) -> Any:
    if path.suffix.lower() == ".toml":
        from thinktree.tasks.toml_task import TomlTask

        return lambda check_seconds=60.0: TomlTask(path, check_seconds)
    return blaming(path, lambda: _task_class(path, name.rpartition(":")[2] if ".py:" in name.lower() else None))


def blaming(path: Path | None, work: Callable[[], T]) -> T:
    """Do work that may run the user's file, whose faults are then bad input."""
    try:
        return work()
    except (Exception, SystemExit) as error:
        if isinstance(error, ThinktreeError) or not path:
            raise
        raise blame(path, error) or InputError(f"{path} cannot be loaded: {error!r}.") from error


def blame(path: Path, error: BaseException) -> InputError | None:
    """An error raised by the user's own file, with the line that raised it."""
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if Path(f.filename) == path.resolve()]
    if isinstance(error, SyntaxError):
        return InputError(f"{error.filename or path}, line {error.lineno}: {error.msg}.")
    return InputError(f"{path}, line {lines[-1]}: {type(error).__name__}: {error}") if lines else None


def functions_in(path: Path) -> list[Any]:
    """Those in the file's `__all__`, or else the public ones that it defines."""
    module = blaming(path, lambda: _module(path))
    own = [
        name for name, each in vars(module).items() if inspect.isroutine(each) and each.__module__ == module.__name__
    ]
    if not (names := getattr(module, "__all__", [name for name in own if not name.startswith("_")])):
        raise InputError(f"{path} defines no function. Write each tool there as one.")
    return [getattr(module, name) for name in names]


def _module(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"thinktree_task_{path.stem}", path.resolve())
    if not path.is_file() or not spec or not spec.loader:
        raise InputError(f"Cannot read {path}: there is no such file. Check the path.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # it may import the files beside it, as a script can
    with users_code():
        spec.loader.exec_module(module)
    return module


def _task_class(path: Path, name: str | None) -> Any:
    module = _module(path)
    tasks = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, Task) and (value.__module__ == module.__name__ or key == name)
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
