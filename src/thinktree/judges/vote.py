"""Judges candidates side by side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.prompts import Prompt
from thinktree.core.tree import Node, Score
from thinktree.judges.replies import read_choice
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Judge
from thinktree.runtime.sampler import RESAMPLES, Ask, Completion

BALLOT_SIZE = 9  # one digit each, so that a choice is one token
ASSUMED_CONTEXT = 32_000  # tokens, where the model's is unknown
CHOICE_TOKENS, REASONING_TOKENS = 32, 400


@dataclass
class Vote(Judge):
    """A value is a share of a model's votes.

    Each ballot lists the candidates in a new order, against position bias. Candidates that outgrow one ballot are
    voted on in groups, whose winners meet in the next round.
    """

    samples: int = option("Votes.", 1, 10**4, default=5, most=128)
    judge_reasoning: bool = option("Have the judge reason before its verdict.", default=False)
    basis, absolute = "vote", False

    async def score(self, run: Context, nodes: Sequence[Node], temperatures: Sequence[float]) -> list[Score | None]:
        await run.load("judge")
        rounds: list[dict[Node, list[float]]] = []
        entrants = list(nodes)
        while len(entrants) > 1:
            groups = self._groups(run, entrants)
            rounds.append(await self._poll(run, [group for group in groups if len(group) > 1], temperatures))
            entrants = [max(group, key=lambda node: sum(rounds[-1].get(node, ()))) for group in groups]
        scores: dict[Node, Score] = {}
        for passed, votes in enumerate(rounds):  # whoever reaches a later round ranks above all who did not
            scores |= {node: Score.of([(passed + v) / len(rounds) for v in won]) for node, won in votes.items() if won}
        return [scores[node]._replace(hopeless=False) if node in scores else None for node in nodes]

    def _groups(self, run: Context, nodes: list[Node]) -> list[list[Node]]:
        size = math.ceil(len(nodes) / math.ceil(len(nodes) / BALLOT_SIZE))
        while True:
            groups = [nodes[at : at + size] for at in range(0, len(nodes), size)]
            longest = max(run.tokens("judge", self._ballot(run, group, 0)) for group in groups)
            if size <= 2 or longest <= (run.model("judge").context or ASSUMED_CONTEXT):
                return groups
            size = math.ceil(size / 2)

    async def _poll(
        self, run: Context, groups: list[list[Node]], temperatures: Sequence[float]
    ) -> dict[Node, list[float]]:
        votes: dict[Node, list[float]] = {node: [] for group in groups for node in group}
        owed = [(group, temperature) for group in groups for temperature in temperatures]
        for _ in range(1 + RESAMPLES):
            ballots = [self._ballot(run, run.random.sample(group, len(group)), heat) for group, heat in owed]
            unreadable = []
            for due, ballot, replies in zip(owed, ballots, await run.ask("judge", ballots), strict=True):
                shares = shares_of(replies[0], ballot) if replies else None
                if shares:
                    for node, share in zip(ballot.about, shares, strict=True):
                        votes[node].append(share)
                else:
                    unreadable.append(due)
            owed = unreadable
        return votes

    def _ballot(self, run: Context, nodes: list[Node], temperature: float) -> Ask:
        choices = "\n\n".join(f"Choice {at}:\n" + "\n".join(node.steps) for at, node in enumerate(nodes, 1))
        text = f"{run.task.goal(run.root)}\n\n{choices}\n\nWhich choice is the most promising? "
        if self.judge_reasoning:
            text += "Weigh each one briefly, then end with the line 'The best choice is N'."
            return Ask(nodes, Prompt(text, REASONING_TOKENS), 1, temperature)
        return bare_ballot(run, nodes, text, temperature)


def bare_ballot(run: Context, nodes: Sequence[Node], question: str, temperature: float) -> Ask:
    """Asks for the number of a choice, with no reasoning."""
    prompt = Prompt(question + "Reply only 'The best choice is N'.", CHOICE_TOKENS, prefill="The best choice is")
    labels = tuple(str(at + 1) for at in range(len(nodes))) if "scores" in run.model("judge").capabilities else ()
    return Ask(nodes, prompt, 1, temperature, labels)


def shares_of(reply: Completion, ballot: Ask) -> list[float] | None:
    """How one ballot's vote is split: by the odds of each choice where the model gives them."""
    candidates = len(ballot.about)
    if ballot.labels and reply.logprobs:
        top = max(reply.logprobs.values())
        odds = [math.exp(reply.logprobs.get(str(at + 1), -math.inf) - top) for at in range(candidates)]
        return [chance / sum(odds) for chance in odds]
    choice = read_choice(reply.text, candidates)
    return [float(at + 1 == choice) for at in range(candidates)] if choice else None
