"""Graph of Thoughts (Besta et al. 2023), as Recursive Self-Aggregation (Venkatraman et al. 2025)."""

from collections import Counter
from dataclasses import dataclass

from thinktree.core.options import option
from thinktree.core.tree import Node
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Run, Search, Traits


@dataclass(frozen=True, kw_only=True)
class Aggregate(Search):
    """The model answers several times, then writes each new answer from several of the last ones."""

    traits = Traits(whole_answers=True)
    width: int = option("Answers of a generation.", 1, 10**6, default=8, most=32)
    parents: int = option("Answers that a new one is written from.", 2, 100, default=4, most=8)
    generations: int = option("Generations, the first included.", 1, 1000, default=3, most=32)

    async def search(self, run: Run) -> Node | None:
        population: list[Node] = []
        for _ in range(self.generations):
            grown = await run.grow(self.breed(run, population))
            answers = [run.tree.twin(child) for children in grown for child in children if child.answer is not None]
            population = answers or population
            if run.done or _unanimous(population):
                break
        return await self.choose(run, population)

    def breed(self, run: Run, population: list[Node]) -> list[Expansion]:
        """The next generation. Until there are answers to build on, it is written from the problem alone."""
        distinct = list(dict.fromkeys(population))
        if not distinct:
            return [Expansion([run.root], self.width, whole=True, guarded=True)]
        families = (run.random.sample(distinct, min(self.parents, len(distinct))) for _ in range(self.width))
        # Equal families make one request, which pays for its prompt once.
        return [Expansion(parents, n, whole=True, guarded=True) for parents, n in Counter(map(tuple, families)).items()]

    async def choose(self, run: Run, population: list[Node]) -> Node | None:
        """The commonest answer of the last generation; the judge breaks a tie. A check decides among all of them."""
        if not population or any(node.check for node in run.finished):
            return None
        votes = Counter(node.vote for node in population)
        leaders = {node.vote: node for node in population if votes[node.vote] == max(votes.values())}
        await run.judge(list(leaders.values()))
        return max(leaders.values(), key=lambda node: node.value)

    def size(self, depth: int) -> tuple[int, int]:
        # A later request has one reply, and its parents in its prompt.
        return 1 + (self.generations - 1) * (1 + self.parents), self.width


def _unanimous(population: list[Node]) -> bool:
    """Answers that agree have nothing to learn from each other, unless a check has found fault with them."""
    return len(population) > 1 and len({node.vote for node in population}) == 1 and not population[0].check


METHODS = {"aggregate": Aggregate}
