"""A dry run: the first prompts of a search, and the most that it can cost. Nothing is called."""

import contextlib
from collections.abc import Awaitable, Sequence
from dataclasses import asdict

from thinktree.api.job import Job
from thinktree.core.model import Request
from thinktree.core.records import Record
from thinktree.runtime.clock import Halt
from thinktree.runtime.gateway import Gateway
from thinktree.runtime.run import Halted, Run
from thinktree.runtime.sampler import Completion, Query, Sampler
from thinktree.runtime.state import RunState

_Wave = list[tuple[str, Request, int, float | None]]  # role, request, and its worst case in tokens and dollars


class _DryGateway(Gateway):
    """Notes the first wave that it is asked for, and halts."""

    wave: _Wave

    async def send(self, wave: Sequence[Query], final: bool = False) -> list[list[Completion]]:
        for sampler, role, ask in () if self.clock.halt else wave:
            request, price = sampler.request(ask), sampler.model.price
            tokens = sampler.model.count(request) * -(-ask.n // sampler.max_samples), ask.n * request.max_tokens
            request = request._replace(seeds=tuple(range(ask.n)))
            self.wave.append((role, request, sum(tokens), price.of(*tokens) if price else None))
            self.clock.stop(Halt("interrupted", "it is a dry run"))
        return [[] for _ in wave]

    async def load(self, sampler: Sampler) -> None:
        pass

    async def first_wave(self, work: Awaitable[object]) -> _Wave:
        self.wave, self.clock.halt = [], None
        with contextlib.suppress(Halted):
            await work
        return self.wave


async def preview(job: Job) -> Record:
    """`most` is a hard bound, from the budget. `estimate` scales the first prompts' worst case to the whole tree."""
    dry = _DryGateway(job.recipe.settings.budget, job.gateway.journal, job.tree, "")
    state = RunState(job.plan, job.tree, dry)
    preparing, run = await dry.first_wave(state.prepare(dry=True)), Run(state)
    first = [] if state.found else await dry.first_wave(job.search.search(run))
    if state.experiments:
        state.experiments.close()
    judging = []
    if first and first[0][0] != "judge" and not run.task.whole_answers and (job.search.size(run.depth) or (0, 1))[1]:
        node = job.tree.add(run.root, "(a first thought)")
        node.state, node.shown = run.root.state, run.root.shown
        twin = job.tree.add(run.root, "(another)")
        twin.state, twin.shown = node.state, node.shown
        judging = await dry.first_wave(run.judge([node] if job.plan.judge.absolute else [node, twin]))
    estimate = None
    scaled: list[tuple[float, _Wave]]
    if size := job.search.size(run.depth):
        extended, judged = size
        if first and first[0][0] == "judge":  # the proposer needs no model, so this wave judges one state's children
            scaled = [(extended, first)]
        else:
            share = 1 if job.plan.judge.absolute else 1 / 2
            scaled = [(1, preparing), (extended, first), (judged * share, judging)]
        costs = [
            (times * tokens, None if usd is None else times * usd) for times, wave in scaled for *_, tokens, usd in wave
        ]
        dollars = [usd for _, usd in costs if usd is not None]
        estimate = {
            "tokens": int(sum(t for t, _ in costs)),
            "usd": sum(dollars) if len(dollars) == len(costs) else None,
        }
    prompts = [
        {
            "role": role,
            "messages": list(r.messages),
            "prefill": r.prefill,
            "samples": len(r.seeds),
            "max_tokens": r.max_tokens,
        }
        for role, r, *_ in (*preparing[:1], *first[:1], *judging[:1])
    ]
    return {
        "settings": job.settings,
        "prompts": prompts,
        "most": _most(job),
        "estimate": estimate,
        "start": run.root.shown,
    }


def _most(job: Job) -> Record:
    most = asdict(job.recipe.settings.budget)
    prices = [model.price for model in job.assembly.models.values()]
    if most["tokens"] is not None and all(prices):
        dearest = max(max(price.prompt, price.completion) for price in prices if price) * most["tokens"] / 1e6
        most["usd"] = dearest if most["usd"] is None else min(dearest, most["usd"])
    return most
