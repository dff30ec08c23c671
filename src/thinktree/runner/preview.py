"""A dry run: the first prompts of a search, and what it would cost. Nothing is called."""

import contextlib
from collections.abc import Awaitable, Sequence
from dataclasses import asdict
from typing import NamedTuple

from thinktree.core.model import Price, Request
from thinktree.core.records import Record
from thinktree.runner.job import Job
from thinktree.runtime.clock import Halt
from thinktree.runtime.gateway import Gateway
from thinktree.runtime.lifecycle import lifecycle_of
from thinktree.runtime.run import Halted, Run
from thinktree.runtime.sampler import Completion, Query, Sampler
from thinktree.runtime.state import RunState

CHARACTERS = 3  # of a token, in text with many numbers
TEMPLATE = 4  # tokens that a chat template adds to a message


class _Sent(NamedTuple):
    role: str
    request: Request
    price: Price | None
    worst: tuple[float, float]  # tokens read and written
    likely: tuple[float, float]


_Wave = list[_Sent]


class _DryGateway(Gateway):
    """Notes the first wave that it is asked for, and halts."""

    wave: _Wave

    async def send(self, wave: Sequence[Query], final: bool = False) -> list[list[Completion]]:
        for sampler, role, ask in () if self.clock.halt else wave:
            request, copies = sampler.request(ask), -(-ask.n // sampler.max_samples)
            worst = sampler.model.count(request) * copies, ask.n * request.max_tokens
            read = sum(len(message["content"]) / CHARACTERS + TEMPLATE for message in request.messages)
            shown = [len(reply) / CHARACTERS for _, reply in ask.prompt.examples if not request.labels]
            written = max(shown) if shown else request.max_tokens / 2
            likely = min(read * copies, worst[0]), min(ask.n * written, worst[1])
            self.wave.append(
                _Sent(role, request._replace(seeds=tuple(range(ask.n))), sampler.model.price, worst, likely)
            )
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
    """`most` is a hard bound, from the budget. `estimate` and `likely` scale the first prompts to the whole tree.

    In the first every reply is at its limit. In the second it is as long as its examples, or else half its limit.
    """
    dry = _DryGateway(job.arguments.settings.budget, job.gateway.journal, job.tree, "")
    state = RunState(job.plan, job.tree, dry)
    with contextlib.closing(lifecycle_of(state)) as lifecycle:
        preparing = await dry.first_wave(lifecycle.prepare(dry=True))
        run = Run(state)
        first = await dry.first_wave(job.search.search(run)) if lifecycle.needs_search else []
    judging = []
    if first and first[0][0] != "judge" and not run.task.whole_answers and (job.search.size(run.depth) or (0, 1))[1]:
        node = job.tree.add(run.root, "(a first thought)")
        node.state, node.shown = run.root.state, run.root.shown
        twin = job.tree.add(run.root, "(another)")
        twin.state, twin.shown = node.state, node.shown
        judging = await dry.first_wave(run.judge([node] if job.plan.judge.absolute else [node, twin]))
    scaled: list[tuple[float, _Wave]] = []
    if not job.plan.patience and (size := job.search.size(run.depth)):  # a climb has no full tree
        extended, judged = size
        if first and first[0][0] == "judge":  # the proposer needs no model, so this wave judges one state's children
            scaled = [(extended, first)]
        else:
            share = 1 if job.plan.judge.absolute else 1 / 2
            scaled = [(1, preparing), (extended, first), (judged * share, judging)]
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
        "estimate": _cost(scaled, "worst"),
        "likely": _cost(scaled, "likely"),
        "start": run.root.shown,
    }


def _cost(scaled: Sequence[tuple[float, _Wave]], case: str) -> Record | None:
    parts = [(times, sent.price, getattr(sent, case)) for times, wave in scaled for sent in wave]
    dollars = [times * price.of(*tokens) for times, price, tokens in parts if price]
    tokens = int(sum(times * sum(tokens) for times, _, tokens in parts))
    return {"tokens": tokens, "usd": sum(dollars) if len(dollars) == len(parts) else None} if scaled else None


def _most(job: Job) -> Record:
    most = asdict(job.arguments.settings.budget)
    prices = [model.price for model in job.plan.models.values()]
    if most["tokens"] is not None and all(prices):
        dearest = max(max(price.prompt, price.completion) for price in prices if price) * most["tokens"] / 1e6
        most["usd"] = dearest if most["usd"] is None else min(dearest, most["usd"])
    return most
