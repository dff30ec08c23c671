"""Runs one problem through the arms. They take turns, so that each finds the samples of the others in the store."""

import contextlib
import copy
import itertools
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from thinktree.bench import coherence
from thinktree.bench.arms import Arm
from thinktree.bench.diagnosis import ERROR
from thinktree.bench.outcome import examine, seconds
from thinktree.bench.problems import Problem
from thinktree.config.recipe import Recipe
from thinktree.config.session import Session
from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.model import Price
from thinktree.core.records import Record
from thinktree.core.text import clip, well_formed
from thinktree.models.function import ScriptedModel
from thinktree.runner import transfer
from thinktree.runner.grading import Grader
from thinktree.runner.job import Job
from thinktree.runner.result import Result
from thinktree.runtime.budget import CapReached, OuterBudget, Remote
from thinktree.runtime.store import Store
from thinktree.tasks.writing import Writing

_NOBODY = ScriptedModel(lambda prompt, seed: "", Price(0, 0))


class Work(NamedTuple):
    problem: Problem
    seed: int
    arms: list[Arm]
    samples: transfer.Samples  # already bought, for a worker that cannot reach the store
    baselines: dict[
        str, Record | None
    ]  # the arms that passages are held against, each with its outcome once it is done


def recipe_of(options: dict[str, Any], arm: Arm) -> Recipe:
    nobody = {"model": _NOBODY} if arm.modelless else {}
    recipe = Recipe.of(options | arm.options | nobody)
    return recipe.escalated() if arm.second else recipe.first_alone()


class Worker:
    def __init__(
        self, name: str, options: dict[str, Any], identities: dict[str, str], ledger: Remote, store: Store | bool
    ) -> None:
        """With `store=True`, runs are kept apart and sent back in their outcomes."""
        self._options, self._store = options, store
        identities = {re.sub("^judge_model", "judge", key): identity for key, identity in identities.items()}
        self._session = Session(False, OuterBudget(ledger, name), identities)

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
        await self._session.close()

    async def _run_all(self, work: Work, store: Store | None) -> dict[str, Record]:
        outcomes, graders, session = {}, list[Grader](), copy.copy(self._session)
        session.store, baselines = store, dict(work.baselines)
        for arm in work.arms:
            recipe = recipe_of(self._options | {"seed": work.seed}, arm)
            earlier = {name: baselines[name] for name in itertools.takewhile(arm.name.__ne__, baselines)}
            outcomes[arm.name] = outcome = await self._run(work.problem, recipe, session, graders, earlier)
            if outcome["state"] == "unfinished":
                break
            if arm.name in baselines and outcome["state"] == "done":
                baselines[arm.name] = outcome
        return outcomes

    async def _run(
        self,
        problem: Problem,
        recipe: Recipe,
        session: Session,
        graders: list[Grader],
        baselines: dict[str, Record | None],
    ) -> Record:
        """`graders` holds the problem's grader, once the first arm has made it."""
        outcome: Record = {"state": "done", "run": None, "correct": False}
        try:
            job = Job(problem.text, recipe, session)
            graders[:] = graders or [Grader(job.plan.task, job.plan.checkers, *problem[1:])]
            try:
                result = await job.run()
            except ThinktreeError as error:
                outcome |= _costs(error.result, job.saved) if error.result else {}
                raise
            outcome |= _costs(result, job.saved) | {
                name: getattr(job.state, name) for name in ("judgments", "judge_seconds")
            }
            examined = await examine(result, graders[0], job.plan.sampler.max_samples)
            if isinstance(job.plan.task, Writing):
                examined["measures"] |= await coherence.measures(job, result.answer, baselines)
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
        "agreement": result.agreement,
        "stopped": result.stopped,
        "tokens": result.usage.tokens,
        "usd": result.usage.usd,
        "seconds": seconds(result),
        "nodes": result.nodes,
        "reused": result.paid.requests < result.usage.requests,
        "estimated": result.usage.estimated,
    }
