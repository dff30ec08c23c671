"""Plays GPT-4's recorded proposals and values through our guardrail, merging and choice of answer."""

import contextlib

from thinktree import Illegal, Judge, Proposer, Score, Thought
from thinktree.tasks.game24 import Game24


class Recording(Proposer, Judge):
    """A state's proposals are all that GPT-4 made from it, by any path. A state that it never extended has none."""

    exhaustive = True

    def __init__(self, record):
        game = Game24()
        self.proposals, self.values, self.judgments = {}, {}, 0
        for step in record["steps"][:3]:
            for candidate, value in zip(step["candidates"], step["values"], strict=True):
                *path, last = candidate.strip().split("\n")
                with contextlib.suppress(Illegal):
                    state = game.start(record["problem"])
                    for thought in path:
                        state = game.step(state, thought).state
                    self.proposals.setdefault(game.key(state), []).append(last)
                    # The first value of a state stands: the paper's code gives a repeated candidate 0.
                    self.values.setdefault(game.key(game.step(state, last).state), value / 60)

    async def propose(self, run, wanted):
        return [[Thought(text) for text in self.proposals.get(node.shown, [])] for node, _ in wanted]

    async def score(self, run, nodes, temperatures):
        self.judgments += len(nodes)
        return [Score(self.values[node.shown]) for node in nodes]
