"""Runs one problem through the arms. They take turns, so that each finds the samples of the others in the store."""

import contextlib
import dataclasses
import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.api.job import Job
from thinktree.api.recipe import Recipe
from thinktree.api.result import Result
from thinktree.bench import transfer
from thinktree.bench.arms import Arm
from thinktree.bench.diagnosis import ERROR
from thinktree.bench.maths import Maths
from thinktree.bench.outcome import Grader, examine, seconds
from thinktree.bench.problems import Problem
from thinktree.bench.purse import CapReached, Metered
from thinktree.bench.scheduler import Call
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.model import Model, Price
from thinktree.core.records import Record
from thinktree.core.text import clip, well_formed
from thinktree.core.tree import Node, Score
from thinktree.models.function import ScriptedModel
from thinktree.runtime.parts import Judge, Search
from thinktree.runtime.run import Plan, Run
from thinktree.runtime.store import Store
from thinktree.tasks.writing import Writing

COHERENCE_SAMPLES = 5


class Work(NamedTuple):
    problem: Problem
    seed: int
    arms: list[Arm]
    samples: transfer.Samples  # already bought, for a worker that cannot reach the store


def recipe_of(options: dict[str, Any], arm: Arm) -> Recipe:
    nobody = {"model": ScriptedModel([""], Price(0, 0))} if arm.modelless else {}
    return Recipe.of(options | arm.options | nobody)


class Worker:
    def __init__(
        self, name: str, options: dict[str, Any], identities: dict[str, str], purse: Call, store: Store | bool
    ) -> None:
        """With `store=True`, runs are kept apart and sent back in their outcomes."""
        self._name, self._options, self._identities, self._purse, self._store = name, options, identities, purse, store
        self._prepared: dict[str, tuple[Recipe, Plan]] = {}
        self._models: dict[str, Metered] = {}
        self._maths, self._tickets = Maths(), itertools.count()

    async def do(self, work: Work) -> dict[str, Record]:
        """The outcomes, by arm."""
        if self._store is not True:
            return await self._run_all(work, self._store or None)
        with tempfile.TemporaryDirectory() as folder, contextlib.closing(Store(Path(folder, "store.db"))) as store:
            transfer.add_samples(store, "", work.samples)
            outcomes = await self._run_all(work, store)
            for outcome in outcomes.values():
                outcome["packed"] = outcome["run"] and transfer.pack(store, outcome["run"])
            return outcomes

    async def close(self) -> None:
        self._maths.close()
        for model in self._models.values():
            await model.close()

    async def _run_all(self, work: Work, store: Store | None) -> dict[str, Record]:
        outcomes, grader = {}, None
        for arm in work.arms:
            recipe, plan = self._prepare(arm)
            grader = grader or Grader(plan.task, plan.checkers, work.problem, self._maths)
            recipe = dataclasses.replace(recipe, settings=dataclasses.replace(recipe.settings, seed=work.seed))
            outcomes[arm.name] = await _run(recipe, grader, store)
            if outcomes[arm.name]["state"] == "unfinished":
                break
        return outcomes

    def _prepare(self, arm: Arm) -> tuple[Recipe, Plan]:
        """The arm's recipe, with its task and models built once for all its runs."""
        if arm.name not in self._prepared:
            recipe = recipe_of(self._options, arm)
            _, plan, _ = recipe.make({})
            models = {} if arm.modelless else models_of(plan)
            objects = {role: self._metered(role, model) for role, model in models.items()} | {"task": plan.task}
            self._prepared[arm.name] = dataclasses.replace(recipe, objects=recipe.objects | objects), plan
        return self._prepared[arm.name]

    def _metered(self, role: str, model: Model) -> Any:
        if (key := f"{role} {model.name}") not in self._models:
            self._models[key] = Metered(model, self._identities[key], self._purse, self._name, self._tickets)
        return self._models[key]


def models_of(plan: Plan) -> dict[str, Model]:
    second = {} if plan.judge_sampler is plan.sampler else {"judge_model": plan.judge_sampler.model}
    return {"model": plan.sampler.model} | second


async def _run(recipe: Recipe, grader: Grader, store: Store | None) -> Record:
    outcome: Record = {"state": "done", "run": None, "correct": False}
    try:
        job = Job(grader.problem.text, recipe, store or False)
        judge = _Timed(job.plan.judge)
        job.plan = dataclasses.replace(job.plan, judge=judge)
        try:
            result = await job.run()
        except ThinktreeError as error:
            outcome |= _costs(error.result, job.saved) if error.result else {}
            raise
        outcome |= _costs(result, job.saved) | {"judgments": judge.judgments, "judge_seconds": judge.seconds}
        examined = await examine(result, grader, job.plan.sampler.max_samples)
        if isinstance(grader.task, Writing):
            examined["measures"]["coherence"] = await _coherence(result, recipe, store)
        return outcome | examined
    except CapReached:
        return outcome | {"state": "unfinished"}
    except Exception as error:  # one problem must not end the bench, whoever's fault it is
        text = str(error) if isinstance(error, ThinktreeError) else f"{type(error).__name__}: {error}"
        fault = {"error": well_formed(clip(text, 600)), "bad_input": isinstance(error, InputError)}
        return outcome | fault | {"state": "error", "cause": ERROR}


def _costs(result: Result, saved: bool) -> Record:
    return {
        "run": result.run if saved else None,
        "answer": result.answer,
        "status": result.status,
        "stopped": result.stopped,
        "tokens": result.usage.tokens,
        "usd": result.usage.usd,
        "seconds": seconds(result),
        "nodes": result.nodes,
        "reused": result.paid.requests < result.usage.requests,
        "estimated": result.usage.estimated,
    }


class _Timed(Judge):
    def __init__(self, judge: Judge) -> None:
        self._judge, self.judgments, self.seconds = judge, 0, 0.0
        self.absolute, self.infallible, self.samples = judge.absolute, judge.infallible, judge.samples

    async def score(self, run: Run, nodes: Sequence[Node], temperatures: Sequence[float]) -> Sequence[Score | None]:
        clock, calls = run.gateway.clock, len(run.tree.calls)
        started = clock.elapsed  # this clock stands still while a model loads
        scores = await self._judge.score(run, nodes, temperatures)
        self.judgments += sum(score is not None for score in scores)
        self.seconds += max([clock.elapsed - started, *(call.seconds for call in run.tree.calls[calls:])])
        return scores


@dataclasses.dataclass
class _Rate(Search):
    """Searches nothing: it puts one passage before the judge."""

    passage: str

    async def search(self, run: Run) -> Node:
        node = run.tree.add(run.root, self.passage)
        node.state, node.answer, node.fate = run.root.state._replace(passage=self.passage), self.passage, "answer"
        await run.score([node])
        return node


async def _coherence(result: Result, recipe: Recipe, store: Store | None) -> float | None:
    """From 1 to 10, on the same terms for every arm. No passage scores 1; None is a reply with no score in it."""
    if result.answer is None:
        return 1.0
    models = {name: recipe.objects.get(name) for name in ("task", "model", "judge_model")}
    rating = {"method": _Rate(result.answer), "judge": "value", "samples": COHERENCE_SAMPLES}
    rated = await Job(result.problem, Recipe.of(models | rating | {"seed": recipe.settings.seed}), store or False).run()
    return None if rated.score is None else 1 + 9 * rated.score
