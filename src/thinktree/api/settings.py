"""Every option of a search, under one name for Python, the command line and the store. None means not set."""

import math
import os
import typing
from dataclasses import dataclass, field, fields
from typing import Any, Self

from thinktree.core.errors import InputError, unknown
from thinktree.core.usage import Budget


def option(help: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=None, metadata={"help": help, "low": low, "high": high})


@dataclass(frozen=True, kw_only=True)
class TaskOptions:
    task: str | None = option("reason (the default), game24, crossword, writing, code, FILE.toml or FILE.py:Name.")
    check: str | None = option(
        "A command that reads an answer on standard input. Exit 0 passes; its output is feedback."
    )
    check_seconds: float | None = option("Time limit of one run of --check (60).", 0.001)
    schema: str | None = option("A JSON Schema file that the answer must fit.")
    tests: str | None = option("For code: a file of pytest tests or plain asserts.")
    test_seconds: float | None = option("For code: time limit of one test.", 0.001)
    unsafe_no_sandbox: bool | None = option("For code: run generated programs with your own rights, unconfined.")


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    method: str | None = option(
        "io, cot, self-consistency, guarded-vote, best-of-n, refine, beam, dfs, mcts, tout-beam or tout-dfs."
    )
    preset: str | None = option("A paper's settings for the task and method: tot, mctot or tout.")
    proposer: str | None = option("sample, list, legal or ranked.")
    judge: str | None = option("value, vote, consensus, tests, oracle, random, a trained FOLDER or local:REWARD_MODEL.")
    width: int | None = option("States kept (mcts: leaves in flight).", 1, 10**6)
    branch: int | None = option("Thoughts asked of a state (self-consistency and best-of-n: chains).", 1, 10**4)
    depth: int | None = option("Steps of a path (refine: attempts).", 1, 10**5)
    samples: int | None = option("Judgments of a state (self-consistency and guarded-vote: chains).", 1, 10**4)
    min_confidence: float | None = option("Give no answer rather than an unconfirmed one that scores below this.", 0, 1)
    seed: int | None = option("Repeats a run, at no cost if it is stored. By default a new one is drawn.", -math.inf)


@dataclass(frozen=True, kw_only=True)
class TuningOptions:
    judge_reasoning: bool | None = option("Have the judge reason before its verdict.")
    lists: int | None = option("Lists that the list proposer merges.", 1, 1000)
    steps: int | None = option("dfs, mcts: states that may be extended.", 1)
    threshold: float | None = option("dfs: prune at or below this value (by default, what is judged impossible).", 0, 1)
    prune: bool | None = option("dfs: prune.")
    backtrack: bool | None = option("dfs: backtrack.")
    exploration: float | None = option("mcts: the constant of UCT (0.7).")
    rollout: bool | None = option("mcts: value a state by a completion from it.")
    max_uncertainty: float | None = option("tout-dfs: prune at or above this variance (0.2).", 0, 1)
    spread: bool | None = option("tout: spread the judgments over temperatures.")
    use_uncertainty: bool | None = option("tout: let the variance count in the search.")
    adaptive: bool | None = option("tout: spend further judgments only on states near the cut.")
    blind: bool | None = option("self-consistency: take the most frequent answer even if another passes the check.")


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    model: str | None = option("local:NAME_OR_FOLDER, openai:NAME, or a preset such as ollama:NAME. (THINKTREE_MODEL)")
    base_url: list[str] | None = option("The server's address. Repeat it to spread the load.")
    header: list[str] | None = option("'Name: value', sent with each request and never stored.")
    extra_body: str | None = option("A JSON object to add to each request.")
    reasoning_effort: str | None = option("For reasoning models: low, medium, high and so on.")
    price: str | None = option("IN,OUT in dollars per million tokens.")
    context: int | None = option("Tokens that the server's context holds.", 1)
    rpm: int | None = option("Most requests a minute.", 1)
    tpm: int | None = option("Most tokens a minute.", 1)
    concurrency: int | None = option("Most requests in flight.", 1)
    timeout: float | None = option("Seconds to wait for one request.", 0.001)
    precision: str | None = option("Embedded model: auto, fp32, bf16, fp16 or int8.")
    device: str | None = option("Embedded model: auto, cpu, cuda or mps.")
    cache_mb: int | None = option("Embedded model: megabytes of key-value cache.", 1)


@dataclass(frozen=True, kw_only=True)
class PromptOptions:
    judge_model: str | None = option("A second model, for judging.")
    judge_base_url: list[str] | None = option("Its server, if that is not the first model's.")
    judge_price: str | None = option("Its price, as --price.")
    system: str | None = option("A system prompt.")
    temperature: float | None = option("Of sampling (0.7).", 0, 2)
    step_tokens: int | None = option("Most tokens of one thought.", 1)
    answer_tokens: int | None = option("Most tokens of a whole chain or answer.", 1)


@dataclass(frozen=True, kw_only=True)
class BudgetOptions:
    budget_tokens: int | None = option("Prompt and reply tokens of the whole search (2,000,000 if no limit is set).")
    budget_usd: float | None = option("Dollars.")
    budget_requests: int | None = option("Requests.")
    budget_seconds: float | None = option("Seconds, not counting the loading of a model.")


@dataclass(frozen=True, kw_only=True)
class Settings(TaskOptions, SearchOptions, TuningOptions, ModelOptions, PromptOptions, BudgetOptions):
    @classmethod
    def of(cls, options: dict[str, Any]) -> Self:
        """Checked settings, from options that may have come from anywhere."""
        return cls(**checked_options(cls, options))

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def budget(self) -> Budget:
        return Budget(
            tokens=self.budget_tokens, usd=self.budget_usd, requests=self.budget_requests, seconds=self.budget_seconds
        ).or_default()


def checked_options(group: type[Any], options: dict[str, Any]) -> dict[str, Any]:
    """The options that are set, each checked against its field in a dataclass of options."""
    known = {each.name: each for each in fields(group)}
    checked = {}
    for name, value in options.items():
        if name not in known:
            raise unknown("option", name, known)
        if value is not None:
            kind, limits = typing.get_args(known[name].type)[0], known[name].metadata
            checked[name] = _checked(name, value, kind, limits["low"], limits["high"])
    return checked


def _checked(name: str, value: Any, kind: Any, low: float, high: float) -> Any:
    flag = "--" + name.replace("_", "-")
    if kind in (int, float):
        whole = isinstance(value, int) or (isinstance(value, float) and value.is_integer())
        number = whole or (kind is float and isinstance(value, float) and math.isfinite(value))
        if isinstance(value, bool) or not number or not low <= value <= high:
            bounds = (
                "" if low == -math.inf else f", {low:g} or more" if high == math.inf else f" from {low:g} to {high:,}"
            )
            raise InputError(f"{flag} must be a {'whole ' if kind is int else ''}number{bounds}, not {value!r:.40}.")
        return kind(value)
    if kind == list[str]:
        value = [value] if isinstance(value, str) else value
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return list(value)
    elif isinstance(value := os.fspath(value) if isinstance(value, os.PathLike) else value, kind):
        return value
    raise InputError(f"{flag} must be {'True or False' if kind is bool else 'text'}, not {type(value).__name__}.")
