"""Turns requests into sequences of tokens, and the finished sequences into replies."""

import math
import random
from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from thinktree.core.errors import ContextError, InputError
from thinktree.core.model import Reply, Request, Sample
from thinktree.models.local.scheduler import Runner, Scheduler
from thinktree.models.local.sequence import Draw, Score, pick
from thinktree.models.local.tokenizer import ChatTokenizer, Tokens


class Engine:
    def __init__(self, tokenizer: ChatTokenizer, runner: Runner, ends: Collection[int], precision: str) -> None:
        self.tokenizer, self.runner, self.ends, self.precision = tokenizer, runner, ends, precision
        self.context = runner.context
        self.run = Scheduler(runner).run

    async def complete(self, request: Request) -> Reply:
        prompt = self._prompt(request)
        if request.continuations:
            return await self._continuations(request, prompt)
        if request.labels:
            return await self._labels(request, prompt)
        limit = min(request.max_tokens, self.context - len(prompt))
        draws = [
            Draw(
                prompt,
                seed=seed,
                temperature=request.temperature,
                limit=limit,
                stop=request.stop,
                ends=self.ends,
                decode=self.tokenizer.text,
            )
            for seed in request.seeds
        ]
        await self.run(draws if limit > 0 else [])
        return Reply(tuple(draw.sample for draw in draws), len(prompt), sum(draw.drawn for draw in draws))

    async def _continuations(self, request: Request, prompt: Tokens) -> Reply:
        runs = {text: self.tokenizer.piece(text) for text in request.continuations}
        scores = await self._score(prompt, runs.values())
        logprobs = {text: scores[run] for text, run in runs.items()}
        best = Sample(max(logprobs, key=logprobs.__getitem__), logprobs=logprobs)
        return Reply((best,) * len(request.seeds), len(prompt), sum(map(len, runs.values())))

    async def _labels(self, request: Request, prompt: Tokens) -> Reply:
        # A word's token holds the space before it, so a prefill's last space goes to the labels.
        space = " " if request.prefill.endswith(" ") else ""
        openings = self.tokenizer.openings(request.labels, space)
        before = self.tokenizer.prompt(request.messages, request.prefill.removesuffix(space))
        scores = await self._score(before, set().union(*openings.values()))
        odds = _exclusive(scores)
        logprobs = {label: math.log(max(sum(odds[run] for run in runs), 1e-300)) for label, runs in openings.items()}
        labels, logits = list(logprobs), np.array(list(logprobs.values()), np.float32)
        drawn = (labels[pick(logits, request.temperature, random.Random(str(seed)))] for seed in request.seeds)
        return Reply(tuple(Sample(label, logprobs=logprobs) for label in drawn), len(prompt), len(request.seeds))

    async def _score(self, prompt: Tokens, runs: Iterable[Tokens]) -> dict[Tokens, float]:
        """The logprob of each run of tokens. A run's last token is only read, never computed."""
        lasts: dict[Tokens, list[int]] = defaultdict(list)
        for run in sorted(filter(None, runs)):
            self._check_length(len(prompt) + len(run) - 1)
            lasts[run[:-1]].append(run[-1])
        sequences = {path: Score(prompt, path, last) for path, last in lasts.items()}
        await self.run(list(sequences.values()))
        scores = {
            (*path, token): value for path, sequence in sequences.items() for token, value in sequence.logprobs.items()
        }
        return {(): 0.0} | scores

    def _prompt(self, request: Request) -> Tokens:
        prompt = self.tokenizer.prompt(request.messages, request.prefill)
        if not prompt:
            raise InputError("The prompt is empty. Give the model a message.")
        self._check_length(len(prompt))
        return prompt

    def _check_length(self, tokens: int) -> None:
        if tokens >= self.context:
            remedy = "raise cache_mb" if self.context < self.runner.positions else "use a model with a longer context"
            raise ContextError(
                f"The prompt has {tokens:,} tokens, and the model's context holds {self.context:,} with the reply. "
                f"Shorten the problem, or {remedy}."
            )


def _exclusive(logprobs: dict[Tokens, float]) -> dict[Tokens, float]:
    """The odds of each run, less those of the runs that go on from it: a reply of "10" does not count for "1"."""
    odds = {run: math.exp(value) for run, value in logprobs.items()}
    for run, value in logprobs.items():
        if parent := next((run[:end] for end in range(len(run) - 1, 0, -1) if run[:end] in odds), None):
            odds[parent] -= math.exp(value)
    return odds
