"""Keeps a case for each version that the search builds on: how it fails, and where the fault may be."""

import functools
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import PurePosixPath

from thinktree.core.tree import Node, Suspicion
from thinktree.improving.edits import hunks
from thinktree.improving.locate import failing
from thinktree.improving.locate.library import Library
from thinktree.improving.locate.missing import Missing, missing
from thinktree.improving.locate.ranking import Clues, Ranker, Suspect
from thinktree.improving.locate.report import Failure, Report
from thinktree.improving.locate.tracing import SUFFIXES
from thinktree.improving.measure import progress, protected
from thinktree.improving.measure.commands import Trial
from thinktree.improving.problem import Problem
from thinktree.improving.source import languages
from thinktree.improving.source.excerpts import Part
from thinktree.improving.source.files import Version

FEW_FUNCTIONS, FEW_CHARACTERS = 2, 4000  # in source as small as this, there is no place to find
NOTED = 10  # suspects that a node's record keeps

Trace = Callable[[str], Awaitable[Report | None]]  # of the version that a diff gives


class Case:
    def __init__(self, version: Version, sources: Version, report: Report, library: Library) -> None:
        """`sources` are the files of the version that may change."""
        self.version, self.sources, self.report = version, sources, report
        self._failing = failing.failing_tests(report, library, sources)
        self._pointed = failing.places(report.output, library)
        self.library = library
        self.suspects: list[Suspect] = []  # the likeliest first, before anything is tried
        self.turns: dict[tuple[str, Part | None], float] = defaultdict(float)  # that each proposer has spent on each
        self.surprise: dict[tuple[str, int], float] = {}  # by place, the model's chance of writing something else

    @functools.cached_property
    def tests(self) -> list[failing.FailingTest]:
        if not self.missing:
            return self._failing
        wanted = self.missing.name or PurePosixPath(self.missing.path).stem
        return [failing.with_uses(test, wanted, self.library) for test in self._failing]

    def tests_of(self, part: Part) -> list[failing.FailingTest]:
        """The failing tests, first those that ran most of this part."""

        def lines_run(test: failing.FailingTest) -> int:
            return sum(part.start <= line < part.end for line in test.failure.ran.get(part.path, ()))

        return sorted(self.tests, key=lines_run, reverse=True)

    def clues(self, goal: str) -> Clues:
        failures = self.report.failures
        said = [f"{failure.test}\n{failure.message}" for failure in failures if failure.message]
        text = "\n".join([goal, *(said or [self.report.output]), *(line for test in self.tests for line in test.lines)])
        traces = [failure.frames for failure in failures if failure.frames] or [self._pointed]
        return Clues(self.report.ochiai(), traces, text)

    @functools.cached_property
    def missing(self) -> Missing | None:
        said = "\n".join(failure.message for failure in self.report.failures).strip() or self.report.output
        tests = "\n".join(line for test in self._failing for line in self.library.files[test.path])
        return missing(said, self._pointed, tests, self.sources)

    def ranked(self, proposer: str) -> list[Suspect]:
        """As they stand now. To take the first each time is to spend on all in proportion to their weights."""

        def standing(suspect: Suspect) -> float:
            path = suspect.part.path
            read = [self.surprise[path, at] for at in suspect.lines if (path, at) in self.surprise]
            surprise = 0.5 + max(read) if read else 1.0
            return suspect.weight * surprise / (1 + self.turns[proposer, suspect.part])

        return sorted(self.suspects, key=standing, reverse=True)

    def changed_in(self, version: Version) -> list[Part]:
        """The suspects that another version does not hold as they are."""
        parts = [suspect.part for suspect in self.suspects]
        parts = [part for part in parts if version.get(part.path) != self.version[part.path]]
        return [part for part in parts if not hunks.places(version.get(part.path, ()), part.of(self.version))]


class Locator:
    def __init__(self, problem: Problem, start: Trial, locked: Collection[str], trace: Trace) -> None:
        self.ranker = Ranker()
        self._problem, self._start, self._locked, self._trace = problem, start, locked, trace
        self._cases: dict[Node, Case] = {}

    async def trace(self, nodes: Sequence[Node]) -> None:
        """Run the check once more on the start and on each step forward, so as to follow the failures that remain."""
        for node in dict.fromkeys(each for last in nodes for each in last.lineage):
            if node not in self._cases and self._can_trace and self._is_a_step_forward(node):
                report = await self._trace(node.answer or "")
                if report and report.failures:
                    report = report._replace(output=report.output or self._output(node))
                    self._keep(node, report)
            self.case(node)

    def case(self, node: Node) -> Case:
        if node not in self._cases:
            self._keep(node, self._untraced(node))
        return self._cases[node]

    def _keep(self, node: Node, report: Report) -> None:
        case = self._cases[node] = self._open(node.state, report)
        node.suspects = tuple(
            Suspicion(part.path, part.start + 1, part.end, part.name, weight)
            for part, weight, _ in case.suspects[:NOTED]
        )

    @functools.cached_property
    def is_tiny(self) -> bool:
        """Whether the start is one short file, with hardly a function to choose between, and none to be added."""
        if not self._is_short:
            return False
        lacking = self._open(self._problem.start, Report(self._start.output)).missing
        return not (lacking and lacking.certain)

    @functools.cached_property
    def _is_short(self) -> bool:
        sources = self._sources(self._problem.start)
        if len(sources) != 1:
            return False
        ((path, lines),) = sources.items()
        return sum(map(len, lines)) <= FEW_CHARACTERS and len(languages.functions(path, lines)) <= FEW_FUNCTIONS

    @functools.cached_property
    def _can_trace(self) -> bool:
        is_a_command = not callable(self._problem.scope.commands.check)
        return is_a_command and not self._is_short and any(path.endswith(SUFFIXES) for path in self._problem.start)

    def _untraced(self, node: Node) -> Report:
        output = self._output(node)
        if not node.parent:
            return Report(output, [Failure(name) for name in progress.failing(self._start)])
        parent = self.case(node.parent)
        if self._is_a_step_forward(node) or not parent.report.ochiai():
            return Report(output)
        return parent.report.carried(parent.version, node.state, output)

    def _open(self, version: Version, report: Report) -> Case:
        case = Case(version, self._sources(version), report, Library(self._problem, version))
        case.suspects = self.ranker.rank(case.sources, case.clues(self._problem.goal))
        return case

    def _sources(self, version: Version) -> Version:
        sources = {path: lines for path, lines in version.items() if path not in self._locked}
        return {path: lines for path, lines in sources.items() if not protected.is_test(path)} or sources

    def _output(self, node: Node) -> str:
        return node.check.feedback if node.check else self._start.output

    def _is_a_step_forward(self, node: Node) -> bool:
        parent = node.parent
        return not parent or node.value > (parent.value if parent.check else self._start.share)
