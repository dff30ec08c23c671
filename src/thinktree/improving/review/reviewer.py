"""Chooses among the candidates that pass a check, shrinks the one chosen, and says what is still in doubt."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from thinktree.core.task import Step
from thinktree.core.text import count
from thinktree.core.tree import Node
from thinktree.improving.candidates import Candidates
from thinktree.improving.measure.baseline import Stopped
from thinktree.improving.prompts.repair import RepairPrompts
from thinktree.improving.review.behaviour import Behaviour, Replayer
from thinktree.improving.review.dead_code import without_dead_code
from thinktree.improving.review.shrinking import Shrinker
from thinktree.improving.source import files
from thinktree.improving.source.files import Version
from thinktree.runtime.confidence import TESTED
from thinktree.runtime.state import RunState

COMPARED = 6  # of the candidates that pass, the smallest
FEWEST_CHECKS, MOST_CHECKS, CHECK_SECONDS = 2, 12, 120  # while shrinking: as many as fit in that time, within those
BREAKS_AN_EXAMPLE, DOUBTFUL = 0.3, 0.5  # the confidence in such a fix
BY_A_SMALL_MODEL = 0.4  # of its repairs of real packages that passed, about this share was right: docs/improve.md


class Opinion(NamedTuple):
    remarks: Sequence[str] = ()
    confidence: float = TESTED


class Harm(NamedTuple):
    """What speaks against a fix, the gravest first."""

    failed_examples: int
    doubts: int
    changed_calls: int  # of the tests' own, that needed no change
    changed_variations: int
    dissent: int  # other fixes that behave differently


class Reviewer:
    def __init__(self, state: RunState, task: Candidates) -> None:
        self._state, self._task = state, task
        self._passing: list[Node] = []
        self._behaviours: dict[Node, Behaviour] = {}
        self._of_start = Behaviour()
        self._shrunk_from: dict[Node, Node] = {}
        self._left_out: Sequence[str] = ()  # definitions whose change was taken back
        self._checked: set[str] = set()  # diffs

    async def ordered(self, passing: Sequence[Node]) -> list[Node]:
        """The same candidates, which come smallest first, with the best first, and before it what it shrinks to."""
        self._passing = list(passing)
        if not passing:
            return []
        compared = self._passing[:COMPARED]
        replayer = Replayer(self._task, self._state.world.observe_one, [node.state for node in compared])
        with contextlib.suppress(Stopped):
            self._of_start = await replayer.behaviour(self._task.problem.start)
            self._behaviours = {node: await replayer.behaviour(node.state) for node in compared}
            self._passing[:COMPARED] = sorted(compared, key=self._harm)
            shrunk = await self._shrink(self._passing[0], replayer)
            return list(dict.fromkeys([shrunk, *self._passing]))
        return self._passing

    def _harm(self, node: Node) -> Harm:
        own, start = self._behaviours[node], self._of_start
        doubts = len(self._doubts(node))
        if not own.calls and not own.examples:  # as when it could not be replayed
            return Harm(len(start.examples), doubts, len(start.calls), 0, 0)
        replayed = [each for each in self._behaviours.values() if each.calls]
        changes = [set(each.differences(start)) for each in replayed]
        of_the_bug = set.intersection(*changes) if changes else set()  # near these, more change may be more of a fix
        origins = {call: set(own.calls[call].origins) for call in own.differences(start) if call not in of_the_bug}
        needless = [call for call in origins if origins[call] and not origins[call] & of_the_bug]
        exact = [call for call in needless if call in origins[call]]
        near = [call for call in needless if start.calls[call].seen.startswith("gives")]
        dissent = sum(bool(own.differences(each)) for each in replayed)
        return Harm(list(own.examples.values()).count(False), doubts, len(exact), len(near), dissent)

    def objection(self, node: Node, winner: Node) -> str:
        """What put a candidate that passes behind the winner. Empty if it behaves no worse."""
        source = self._shrunk_from.get(winner, winner)
        if node is source:
            return f"#{winner.id} is the part of it that the check needs"
        if node not in self._behaviours or source not in self._behaviours:
            return ""
        changes_more = f"it changes more of what the code did than #{winner.id}"
        doubt = f"it is in more doubt than #{winner.id}. {' '.join(self._doubts(node))}".strip()
        fails_more = f"it fails more of the docstrings' examples than #{winner.id}"
        harms = fails_more, doubt, changes_more, changes_more, f"more of the fixes behave as #{winner.id} does"
        compared = zip(harms, self._harm(node), self._harm(source), strict=True)
        return next((harm for harm, own, theirs in compared if own > theirs), "")

    def _doubts(self, node: Node) -> list[str]:
        """Signs of a wrong fix that an honest one may also show."""
        own, start, diff = self._behaviours.get(node, Behaviour()), self._of_start, node.answer or ""
        doubts = []
        given = self._task.baseline.singled_out(diff)
        if given:
            doubts.append(f"It singles out {given}, which a test spells, so it may mend only that case.")
        crashes = own.crashes(start, diff)
        if crashes:
            call = min(crashes, key=len)
            doubts.append(f"`{call}` {own.calls[call].seen} with this fix, and {start.calls[call].seen} without it.")
        return doubts

    async def _shrink(self, node: Node, replayer: Replayer) -> Node:
        shrinker = Shrinker(self._task.problem.start, node.state, self._passes, replayer)
        version = await self._without_dead_code(await shrinker.shrunk())
        self._left_out = shrinker.left_out
        diff = self._task.register(version)
        if diff == node.answer:
            return node
        step = Step(version, files.changes(node.state, version), answer=diff)
        shrunk = self._state.tree.twin(await self._state.builder.add_checked(node, step, author="shrink"))
        if shrunk.fate != "answer":
            return node
        if shrunk not in self._passing:
            self._shrunk_from[shrunk] = node
            with contextlib.suppress(Stopped):
                self._behaviours[shrunk] = await replayer.behaviour(version)
        return shrunk

    async def _without_dead_code(self, version: Version) -> Version:
        reachable = without_dead_code(self._task.problem.start, version)
        with contextlib.suppress(Stopped):
            if reachable != version and await self._passes(reachable):
                return reachable
        return version

    async def _passes(self, version: Version) -> bool:
        """The limit follows from the start's stored time, so a resumed run has the same."""
        diff = self._task.register(version)
        self._checked.add(diff)
        affordable = CHECK_SECONDS / max(self._task.baseline.starts[0].seconds, 0.001)
        if len(self._checked) > min(max(affordable, FEWEST_CHECKS), MOST_CHECKS):
            raise Stopped
        passed = await self._state.builder.would_pass(diff)
        if passed is None:
            raise Stopped
        return passed

    def opinion(self, winner: Node, refuted: Sequence[Node]) -> Opinion:
        """`refuted` are those that failed when they were run again, or on the holdout."""
        source = self._shrunk_from.get(winner, winner)
        own = self._behaviours.get(winner, Behaviour())
        rivals = [node for node in self._passing if node not in (winner, source, *refuted)]
        remarks, confidence = self._compared(own, rivals)
        if source is not winner:
            names = ", ".join(f"`{name}`" for name in self._left_out)
            without = f", without its change of {names}, which the check does not need" if names else ""
            remarks.insert(0, f"The diff is shrunk from candidate #{source.id}{without}.")
        doubts = self._doubts(winner)
        if doubts:
            remarks += doubts
            confidence = min(confidence, DOUBTFUL)
        broken = own.broken(self._of_start)
        if broken:
            remarks.append(f"It breaks an example of a docstring, which held before: `{broken[0]}`.")
            confidence = min(confidence, BREAKS_AN_EXAMPLE)
        prompts = self._task.prompts
        if isinstance(prompts, RepairPrompts) and prompts.small:
            remarks.append("Read the diff: a small model's fix often suits only the tests.")
            confidence = min(confidence, BY_A_SMALL_MODEL)
        return Opinion(remarks, confidence)

    def _compared(self, own: Behaviour, rivals: Sequence[Node]) -> tuple[list[str], float]:
        if not rivals:
            return [], TESTED
        others = {node: self._behaviours.get(node, Behaviour()) for node in rivals}
        shared = {node: own.calls.keys() & other.calls.keys() for node, other in others.items()}
        compared = [node for node in rivals if self._covers(node, own, shared[node])]
        differing = [node for node in rivals if own.differences(others[node])]
        if differing:
            rival, other = differing[0], others[differing[0]]
            call = min(own.differences(other), key=lambda call: _plainness(call, own, other))
            remark = (
                f"Candidate #{rival.id} passes too, but behaves differently: `{call}` {own.calls[call].seen} with "
                f"this fix, and {other.calls[call].seen} with that one. A test of that would tell which is right."
            )
            agreeing = 1 + len(set(compared) - set(differing))
            return [remark], round(TESTED * (agreeing + 1) / (agreeing + len(differing) + 1), 3)
        if len(compared) < len(rivals):
            return [
                f"{count(len(rivals), 'other candidate')} passed too. Their behaviour could not be compared."
            ], TESTED
        calls = count(min(map(len, shared.values())), "call")
        return [f"{count(len(rivals), 'other candidate')} passed too, and gave the same in {calls}."], TESTED

    def _covers(self, rival: Node, own: Behaviour, shared: set[str]) -> bool:
        """Whether the calls that both made went through every file that the rival changes."""
        ran = {path for path, _ in own.ran}
        return bool(shared) and ran.issuperset(files.changed(self._task.problem.start, rival.state))


def _plainness(call: str, one: Behaviour, other: Behaviour) -> tuple[bool, int, int]:
    """A short call from which both return tells a reader most, unless they differ only as 0 and 0.0 do."""
    first, second = (each.calls[call].seen.replace(".0", "") for each in (one, other))
    return first == second, sum(not seen.startswith("gives") for seen in (first, second)), len(call)
