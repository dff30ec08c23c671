"""Judges each state alone, by one of the task's labels: from their logprobs, which rarely tie, or else by sampling."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from thinktree.core.options import option
from thinktree.core.prompts import Prompt, as_prompt
from thinktree.core.tree import Node, Score
from thinktree.judges.replies import read_label
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Judge, TemperatureBatch
from thinktree.runtime.sampler import RESAMPLES, Ask, Completion

LABEL_TOKENS, REASONING_TOKENS = 24, 320
FEW = 4  # verdicts that are cheaper to waste than a round is to wait for


@dataclass(slots=True)
class _Question:
    """One prompt, and what has come of it."""

    prompt: Prompt
    nodes: list[Node]
    owed: list[float]  # the temperatures of the verdicts still to get
    verdicts: list[float] = field(default_factory=list)
    feedback: str = ""
    exact: Score | None = None

    @property
    def score(self) -> Score | None:
        return self.exact or (Score.of(self.verdicts, self.feedback) if self.verdicts else None)


@dataclass
class Value(Judge):
    """A value is a model's estimate that a step can work."""

    samples: int = option("Judgments of a state.", 1, 10**4, default=3, most=128)
    judge_reasoning: bool = option("Have the judge reason before its verdict.", default=False)
    _logprobs: bool | None = field(default=None, init=False)  # whether the model gives them, once that is known
    _known: dict[Prompt, Score] = field(default_factory=dict, init=False)  # questions that states share

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score | None]:
        prompts = [[as_prompt(prompt) for prompt in run.task.value_prompts(node)] for node in nodes]
        questions: dict[Prompt, _Question] = {}
        for node, some in zip(nodes, prompts, strict=True):
            for prompt in some:
                if prompt in questions:
                    questions[prompt].nodes.append(node)
                elif node.score or prompt not in self._known:
                    questions[prompt] = _Question(self._instructed(run, prompt), [node], list(temperatures))
        if self._logprobs is not False and not self.judge_reasoning:
            full_range = temperatures.full_range if isinstance(temperatures, TemperatureBatch) else temperatures
            await self._read_logprobs(run, list(questions.values()), full_range)
        for _ in range(1 + RESAMPLES):
            unanswered = [question for question in questions.values() if question.owed]
            if unanswered:
                await self._sample(run, unanswered)
        return [self._score_of(some, questions) for some in prompts]

    def _score_of(self, prompts: Sequence[Prompt], questions: Mapping[Prompt, _Question]) -> Score | None:
        """Where a state has several questions, other states share some, so their scores are kept."""
        scores = []
        for prompt in prompts:
            question = questions.get(prompt)
            score = question.score if question else None
            if score and len(prompts) > 1:
                self._known[prompt] = score
            score = score or self._known.get(prompt)
            if score:
                scores.append(score)
        return _joined(scores)

    def _instructed(self, run: Context, prompt: Prompt) -> Prompt:
        if prompt.max_tokens:  # the task has said how to reply
            return prompt
        labels = ", ".join(run.task.labels)
        if self.judge_reasoning:
            ending = f"\nReason briefly and name any mistake. Then end with a line that holds only one of: {labels}."
            shown = prompt.reasoned if run.is_small("judge") else ()
            return Prompt(prompt.text + ending, REASONING_TOKENS, tuple((ask + ending, reply) for ask, reply in shown))
        how = f"Reply with only one of: {labels}."
        if not prompt.examples:
            return prompt._replace(text=f"{prompt.text}\n{how}", max_tokens=LABEL_TOKENS)
        # The examples show how to reply, so the state can come last, where the most text before it is shared.
        (asked, label), *others = prompt.examples
        examples = ((f"{how}\n{asked}", label), *others)
        return prompt._replace(text=f"{how}\n{prompt.text}", max_tokens=LABEL_TOKENS, examples=examples)

    async def _read_logprobs(self, run: Context, questions: list[_Question], temperatures: Sequence[float]) -> None:
        """One request a question. Until a server has shown logprobs, it asks for verdicts too, so no round is lost."""
        labels, exact = run.task.labels, "scores" in run.model("judge").capabilities
        heats = [max(heat, 0.01) for heat in sorted(set(temperatures))] if len(set(temperatures)) > 1 else [1.0]
        asks, names = [], tuple(labels)
        for question in questions:
            n = question.owed.count(question.owed[0])
            n = 1 if exact or self._logprobs or n > FEW else n
            asks.append(Ask(question.nodes, question.prompt, n, question.owed[0], names))
        for question, replies in zip(questions, await run.ask("judge", asks), strict=True):
            read = [reply.logprobs for reply in replies if reply.logprobs and (exact or _is_bare(reply.text, labels))]
            if read:
                question.exact, question.owed = _from_logprobs(read[0], labels, heats), []
                continue
            temperature = question.owed[0]
            for reply in replies:
                _note(question, temperature, reply, labels)
        if questions:
            self._logprobs = any(question.exact for question in questions)

    async def _sample(self, run: Context, questions: list[_Question]) -> None:
        wave = [(question, heat, n) for question in questions for heat, n in Counter(question.owed).items()]
        asks = [Ask(question.nodes, question.prompt, n, heat) for question, heat, n in wave]
        for (question, heat, _), replies in zip(wave, await run.ask("judge", asks), strict=True):
            for reply in replies:
                _note(question, heat, reply, run.task.labels)


def _is_bare(reply: str, labels: Mapping[str, float]) -> bool:
    """The odds of a first word are a verdict only if it is the whole reply: 'Sure, let me see' is none."""
    return reply in labels or reply.strip(" \n*.`").casefold() in map(str.casefold, labels)


def _note(question: _Question, temperature: float, reply: Completion, labels: Mapping[str, float]) -> None:
    # Reasoning that was cut off has not reached its verdict, whatever words it used; a first line may have.
    first_line = reply.text.strip().partition("\n")[0]
    if reply.cut and len(first_line.split()) > 2:
        return
    label = read_label(first_line if reply.cut else reply.text, labels)
    if label is not None:
        question.verdicts.append(labels[label])
        question.owed.remove(temperature)
        if len(reply.text.split()) > 3 and labels[label] <= min(question.verdicts):
            question.feedback = reply.text.strip()


def _from_logprobs(logprobs: Mapping[str, float], labels: Mapping[str, float], heats: Sequence[float]) -> Score:
    """The mean and variance that endless samples at these temperatures would give."""
    top = max(logprobs.values())
    chances = dict.fromkeys(logprobs, 0.0)
    for heat in heats:
        weights = {label: math.exp((logprob - top) / heat) for label, logprob in logprobs.items()}
        total = sum(weights.values()) * len(heats)
        for label, weight in weights.items():
            chances[label] += weight / total
    mean = variance = impossible = 0.0
    for label, chance in chances.items():
        mean += labels[label] * chance
        if labels[label] == 0:
            impossible += chance
    mean = min(1.0, mean)
    for label, chance in chances.items():
        variance += (labels[label] - mean) ** 2 * chance
    return Score(mean, variance, hopeless=impossible > 0.5)


def _joined(scores: Sequence[Score]) -> Score | None:
    """One score from those of a state's questions: hopeless if any of them is."""
    if len(scores) <= 1:
        return scores[0] if scores else None
    return Score(
        value=sum(score.value for score in scores) / len(scores),
        variance=sum(score.variance for score in scores) / len(scores),
        samples=tuple(sum(column) / len(scores) for column in zip(*(s.samples for s in scores), strict=False)),
        feedback=min(scores, key=lambda score: score.value).feedback,
        hopeless=any(score.hopeless for score in scores),
    )
