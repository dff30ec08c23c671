"""Two ways to work a problem that fail differently (after arXiv 2604.17433): a chain of thought, and a program."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from thinktree.core.abilities import Computes
from thinktree.core.options import option
from thinktree.core.text import count
from thinktree.core.tree import Node
from thinktree.runtime.parts import Expansion
from thinktree.runtime.run import Run, Search, Traits

LEAD = 2  # votes over the next answer, at which the search stops


@dataclass(frozen=True, kw_only=True)
class CrossCheck(Search):
    """The model reasons once and writes a program once. Only where the two differ does it write more of each."""

    traits = Traits(whole_answers=True, judged=False, judge="consensus")
    paths: int = option("Most chains and programs in all.", 2, 10**4, default=10, most=128, flags=["samples"])
    branch: int = option("Chains, and programs, of each further round.", 1, 10**4, default=2, most=128)

    async def search(self, run: Run) -> Node | None:
        chain = Expansion([run.root], whole=True, guarded=True, author="chain")
        prompt = run.task.program_prompt(run.root) if isinstance(run.task, Computes) else None
        program = Expansion([run.root], prompt=prompt, program=True, author="program")
        await run.grow([chain._replace(temperature=0), program._replace(temperature=0) if prompt else chain])
        left, rounds = self.paths - 2, 0
        while left and not run.done and not _decided(run.finished):
            works = prompt and (not rounds or any(node.author == "program" for node in run.finished))
            chains = min(self.branch * (1 if works else 2), -(-left // 2) if works else left)
            programs = min(self.branch, left - chains) if works else 0
            await run.grow([way._replace(n=n) for way, n in ((chain, chains), (program, programs)) if n])
            left, rounds = left - chains - programs, rounds + 1
        return await self.choose(run)

    async def choose(self, run: Run) -> Node | None:
        """The answer with most votes; then the one found in both ways; then the first."""
        if not run.finished or any(node.check for node in run.finished) or _mostly_prose(run.finished):
            return None
        backers: dict[str, list[Node]] = {}
        for node in run.finished:
            backers.setdefault(node.vote, []).append(node)
        winners = max(backers.values(), key=lambda nodes: (len(nodes), len({node.author for node in nodes})))
        best = run.tree.twin(winners[0])
        ways = " and ".join(count(n, way) for way, n in sorted(Counter(node.author for node in winners).items()))
        others = len(run.finished) - len(winners)
        rest = f"{count(others, 'other path')} did not" if others else "no path gave another"
        best.why = f"{ways} gave this answer, and {rest}."
        await run.judge([node for node in run.finished if node.fate == "answer"])
        return best

    def size(self, depth: int) -> tuple[int, int]:
        return 2 + 2 * -(-(self.paths - 2) // (2 * self.branch)), 0


def _decided(finished: Sequence[Node]) -> bool:
    if _mostly_prose(finished):  # more of it would never agree
        return len(finished) > 1
    first, second, *_ = [*sorted(Counter(node.vote for node in finished if not node.check).values())[::-1], 0, 0]
    return first - second >= LEAD


def _mostly_prose(finished: Sequence[Node]) -> bool:
    return 2 * sum(node.prose for node in finished) > len(finished)
