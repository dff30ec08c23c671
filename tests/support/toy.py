"""Small tasks and scripted models that make a search's logic visible."""

import asyncio
import json
import random
import re
from fractions import Fraction
from pathlib import Path

from thinktree import Illegal, Judge, Model, Price, Reply, Sample, Score, ScriptedModel, Task, solve
from thinktree.config.registry import BUILT_IN, traits
from thinktree.tasks.game24 import Game24


def cases(name):
    return lines_of(Path(__file__).parents[1] / "cases" / f"{name}.jsonl")


def lines_of(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def never(messages):
    raise AssertionError("this search should need no model")


class Drawn(Task):
    """A tree drawn by hand: `children` maps a state to its moves, a move is the next state, and goals end in '!'."""

    max_depth = 20

    def __init__(self, children):
        self.children = children

    def start(self, problem):
        return problem

    def moves(self, state):
        return self.children.get(state, "").split()

    def step(self, state, thought):
        if thought not in self.moves(state):
            raise Illegal(f"{thought} does not follow {state}")
        return thought

    def answer(self, state):
        return state if state[-1] in "!?" else None

    def check(self, problem, answer):
        return True if answer.endswith("!") else None


class Table(Judge):
    """Looks a state's value up. A list of values is dealt out one judgment at a time."""

    def __init__(self, **values):
        self.values, self.asked = values, []

    async def score(self, run, nodes, temperatures):
        scores = []
        for node in nodes:
            value, dealt = self.values[node.state.rstrip("?")], self.asked.count(node.state)
            values = value if isinstance(value, list) else [value]
            scores.append(Score.of([values[(dealt + i) % len(values)] for i in range(len(temperatures))]))
            self.asked += [node.state] * len(temperatures)
        return scores


def search_drawn(children, judge, **options):
    return solve("root", task=Drawn(children), proposer="legal", judge=judge, model=never, store=False, **options)


def expanded(result):
    return [result.tree.nodes[event.node].thought for event in result.tree.events if event.kind == "expand"]


def by_thought(result):
    return {node.thought: node for node in reversed(result.tree.nodes)}


def shape(result):
    """All of a result that a seed must fix."""
    record = result.to_dict(tree=True)
    calls = [call | {"seconds": 0, "key": ""} for call in record["tree"]["calls"]]
    usage = record["usage"] | {"seconds": 0}
    return record["answer"], record["stopped"], record["tree"]["nodes"], record["tree"]["events"], calls, usage


def fallible(prompt, seed):
    """A seeded player of Game of 24 and of sums, who is sometimes wrong, illegal or silent."""
    rng = random.Random(f"{prompt} {seed}")
    if rng.random() < 0.05:
        return ""
    if "impossible" in prompt:
        return rng.choice(["sure", "likely", "likely", "impossible", "hard to say"])
    if "best choice" in prompt:
        return f"The best choice is {rng.randint(1, 3)}"
    if numbers := re.findall(r"Numbers: (.*)", prompt):
        game = Game24()
        hand = game.start("1 1")._replace(numbers=tuple(map(Fraction, numbers[-1].split())), expressions=("0",) * 9)
        moves = [*game.moves(hand), "99 + 1 = 100"]
        return "\n".join(rng.sample(moves, min(len(moves), rng.randint(1, 6))))
    step = f"Then {rng.randint(1, 9)} + {rng.randint(1, 9)} = {rng.randint(5, 12)} apples."
    if "only the next step" in prompt:
        return step
    return f"{'We think on. ' * rng.randint(1, 20)}\nAnswer: {rng.randint(1, 6)}"


def fallible_server(messages, seed):
    return fallible(messages[-1]["content"], seed)


class Shuffled(Model):
    """`fallible`, with replies that arrive in an order of their own, and a meter of all that was billed."""

    name = identity = "shuffled"
    price = Price(2, 10)

    def __init__(self, order, most_samples=128, concurrency=64):
        self.rng, self.most_samples, self.concurrency = random.Random(order), most_samples, concurrency
        self.inner = ScriptedModel(fallible)
        self.requests = self.tokens = self.usd = 0

    async def complete(self, request):
        reply = await self.inner.complete(request._replace(seeds=request.seeds[: self.most_samples]))
        self.requests += 1
        self.tokens += reply.prompt_tokens + reply.completion_tokens
        self.usd += self.price.of(reply.prompt_tokens, reply.completion_tokens)
        for _ in range(self.rng.randrange(12)):
            await asyncio.sleep(0)
        return reply


class Odds(Model):
    """Proposes by script, and judges with logprobs that `odds(prompt)` gives."""

    def __init__(self, script, odds):
        self.inner, self.odds, self.judgments = ScriptedModel(script), odds, 0

    async def complete(self, request):
        if not request.labels:
            return await self.inner.complete(request)
        self.judgments += 1
        logprobs = self.odds(request.messages[-1]["content"])
        return Reply((Sample(max(logprobs, key=logprobs.get), logprobs=logprobs),), 10, 1)


# Those that run on any model. token-tree needs token probabilities, and has tests of its own.
METHODS = [name for name in BUILT_IN["method"] if not traits(name).needs]
