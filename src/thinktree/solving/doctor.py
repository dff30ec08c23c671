"""Try a model with a few short requests, and report what it really does."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from typing import Any

from thinktree.core.errors import TransientError
from thinktree.core.model import Model, Price, Reply, Request
from thinktree.core.text import without_thinking
from thinktree.core.usage import Usage
from thinktree.models.server import ServerModel
from thinktree.runtime.sampler import THINKING_TOKENS

SAMPLES, WAVE, TOKENS = 4, 8, 32
_TRIES, _LONGEST_PAUSE = 3, 20.0  # someone is waiting, and a failure is a finding too
_STORY = "Write a story about a lighthouse."
_COUNT = "Count from 1 to 30, with commas between the numbers."
_VERDICT = "Is the sea wet? Reply with only one word: yes or no."


@dataclass(frozen=True, kw_only=True)
class Checkup:
    """A capability is None where the model's replies could not show it either way."""

    model: str
    samples: int  # that one request for SAMPLES brought
    logprobs: bool | None
    stops: bool | None
    repeats: bool  # the same seed gave the same text
    reasons: bool  # before it replies
    counts_tokens: bool
    reply_seconds: float  # of one short request
    tokens_per_second: float  # of one request, prompt reading included
    wave_tokens_per_second: float  # of WAVE requests together
    price: Price | None
    usage: Usage  # of the checkup itself
    shutdown_date: str | None = None  # on which its provider retires it


@dataclass
class _Probe:
    model: Model
    room: int  # for reasoning
    usage: Usage = field(default_factory=Usage)

    async def ask(self, prompt: str, tokens: int = TOKENS, **fields: Any) -> tuple[Reply, float]:
        """The reply, and the seconds of the attempt that brought it."""
        request = Request(({"role": "user", "content": prompt},), tokens + self.room, **fields)
        tries = 0
        while True:
            started, tries = time.perf_counter(), tries + 1
            try:
                reply = await self.model.complete(request)
            except TransientError as error:
                if tries >= min(error.tries, _TRIES) or (error.wait or 0) > _LONGEST_PAUSE:
                    raise
                logging.getLogger("thinktree").warning("%s Trying again.", error)
                await asyncio.sleep(0.2 * tries if error.wait is None else error.wait)
            else:
                counts, price = (reply.prompt_tokens, reply.completion_tokens), self.model.price
                self.usage.add(*counts, price.of(*counts) if price else None, reply.estimated)
                return reply, time.perf_counter() - started


async def examine(model: Model) -> Checkup:
    """About 15 requests. Raises the model's own error if it cannot be used at all."""
    try:
        await model.load()
        return await _examine(_Probe(model, model.thinking_tokens))
    finally:
        await model.close()


async def _examine(probe: _Probe) -> Checkup:
    started = time.perf_counter()
    first, _ = await probe.ask("Say hello.", 16)  # also warms the server up
    if any("<think>" in sample.text or (sample.cut and not sample.text) for sample in first.samples):
        probe.room = probe.room or THINKING_TOKENS
    verdict, reply_seconds = await probe.ask(_VERDICT, 16, temperature=0, labels=("yes", "no"))
    story, story_seconds = await probe.ask(_STORY)
    again, _ = await probe.ask(_STORY)
    several, _ = await probe.ask(_STORY, seeds=tuple(range(min(SAMPLES, probe.model.max_samples))))
    stops = None if probe.room else await _stops(probe)

    before, wave_started = probe.usage.completion_tokens, time.perf_counter()
    wave = [probe.ask(_STORY, seeds=(seed,)) for seed in range(1, WAVE + 1)]
    for outcome in await asyncio.gather(*wave, return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
    now = time.perf_counter()
    probe.usage.seconds = now - started
    answered = _text(verdict).strip(" \n*.!").lower() in ("yes", "no")
    return Checkup(
        model=probe.model.name,
        samples=len(several.samples),
        logprobs=any(sample.logprobs for sample in verdict.samples) or (False if answered else None),
        stops=stops,
        repeats=_text(story) == _text(again) != "",
        reasons=probe.room > 0,
        counts_tokens=not story.estimated,
        reply_seconds=reply_seconds,
        tokens_per_second=story.completion_tokens / story_seconds,
        wave_tokens_per_second=(probe.usage.completion_tokens - before) / (now - wave_started),
        price=probe.model.price,
        usage=probe.usage,
        shutdown_date=await probe.model.shutdown_date() if isinstance(probe.model, ServerModel) else None,
    )


async def _stops(probe: _Probe) -> bool | None:
    """Ask twice, the second time with a word from the middle of the first reply as the stop."""
    whole = _text((await probe.ask(_COUNT, temperature=0))[0])
    words = whole.split()
    if len(words) < 3:
        return None
    stop = words[len(words) // 2]
    stopped = _text((await probe.ask(_COUNT, temperature=0, stop=(stop,)))[0])
    before, found, after = stopped.partition(stop)
    if len(after.split()) > 1:
        return False
    return True if found or before.strip() == whole.partition(stop)[0].strip() else None


def _text(reply: Reply) -> str:
    return without_thinking(reply.samples[0].text) if reply.samples else ""
