"""Better answers from any language model, by searching over its thoughts inside a budget."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from thinktree.batch import asolve_many as asolve_many
    from thinktree.batch import solve_many as solve_many
    from thinktree.core.errors import Illegal as Illegal
    from thinktree.core.errors import InputError as InputError
    from thinktree.core.errors import ModelError as ModelError
    from thinktree.core.errors import StoreError as StoreError
    from thinktree.core.errors import ThinktreeError as ThinktreeError
    from thinktree.core.errors import TransientError as TransientError
    from thinktree.core.model import Model as Model
    from thinktree.core.model import Price as Price
    from thinktree.core.model import Reply as Reply
    from thinktree.core.model import Request as Request
    from thinktree.core.model import Sample as Sample
    from thinktree.core.options import option as option
    from thinktree.core.prompts import Prompt as Prompt
    from thinktree.core.task import Step as Step
    from thinktree.core.task import Task as Task
    from thinktree.core.tree import Node as Node
    from thinktree.core.tree import Score as Score
    from thinktree.core.tree import Tree as Tree
    from thinktree.core.usage import Budget as Budget
    from thinktree.core.usage import Usage as Usage
    from thinktree.improving.api import improve as improve
    from thinktree.models.function import ScriptedModel as ScriptedModel
    from thinktree.runner.result import Result as Result
    from thinktree.runner.result import load as load
    from thinktree.runtime.context import Context as Context
    from thinktree.runtime.parts import Expansion as Expansion
    from thinktree.runtime.parts import Judge as Judge
    from thinktree.runtime.parts import Judgment as Judgment
    from thinktree.runtime.parts import Proposer as Proposer
    from thinktree.runtime.parts import Thought as Thought
    from thinktree.runtime.run import Run as Run
    from thinktree.runtime.run import Search as Search
    from thinktree.runtime.run import Traits as Traits
    from thinktree.runtime.sampler import Ask as Ask
    from thinktree.solving.api import aresume as aresume
    from thinktree.solving.api import asolve as asolve
    from thinktree.solving.api import resume as resume
    from thinktree.solving.api import solve as solve
else:
    # Names load on first use, so that `thinktree --help` does not wait for asyncio and sqlite3.
    _HOMES = {
        "improving.api": "improve",
        "runner.result": "Result load",
        "solving.api": "aresume asolve resume solve",
        "batch": "asolve_many solve_many",
        "core.errors": "Illegal InputError ModelError StoreError ThinktreeError TransientError",
        "core.model": "Model Price Reply Request Sample",
        "core.options": "option",
        "core.prompts": "Prompt",
        "core.task": "Step Task",
        "core.tree": "Node Score Tree",
        "core.usage": "Budget Usage",
        "models.function": "ScriptedModel",
        "runtime.context": "Context",
        "runtime.parts": "Expansion Judge Judgment Proposer Thought",
        "runtime.run": "Run Search Traits",
        "runtime.sampler": "Ask",
    }
    _HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}
    __all__ = sorted(_HOME_OF)

    def __getattr__(name):
        if name not in _HOME_OF:
            raise AttributeError(f"module 'thinktree' has no attribute {name!r}")
        return getattr(importlib.import_module(f"thinktree.{_HOME_OF[name]}"), name)

    def __dir__():
        return __all__
