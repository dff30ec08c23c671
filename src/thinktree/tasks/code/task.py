"""The task: a node is a whole program, its value is the share of tests passed, and its children are repairs."""

import ast
import copy
import logging
import re
from collections.abc import Awaitable, Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from thinktree.core.abilities import Grade
from thinktree.core.answers.comparing import LONGEST
from thinktree.core.errors import Illegal, InputError
from thinktree.core.options import option
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Task
from thinktree.core.tree import Check, Node
from thinktree.runtime.files import read_text
from thinktree.tasks.code.program import Spec, read_program, read_spec, without_demo
from thinktree.tasks.code.runner import Runner
from thinktree.tasks.code.suite import Suite, examples, missing_modules, read_suite, written_tests
from thinktree.tasks.code.syntax import Definition, bound, parsed

PROGRAM_TOKENS = 768
SHOWN_TESTS = 2500  # characters of the user's tests in a prompt
TEST_REPLIES = 3

_ONE_BLOCK = "Reply with the whole program in one ```python block, with its imports, and with no tests or examples."
log = logging.getLogger("thinktree")


class Draft(NamedTuple):
    problem: str
    program: str | None = None


@dataclass(eq=False)
class Code(Task):
    """Find a Python program that passes tests: the user's, else the problem's examples, else the model's own."""

    name = "code"
    max_depth = 3
    whole_answers = True
    checks_by_tests = True
    tests: str | None = option("A file of pytest tests or plain asserts.")
    unsafe_no_sandbox: bool = option("Run generated programs with your own rights, unconfined.", default=False)
    test_seconds: float = option("Time limit of one test.", 0.001, 3600, default=3.0)

    def __post_init__(self) -> None:
        self._origin = f"The test file {self.tests}"
        self._tests = None if self.tests is None else read_text(self.tests)
        self._runner = Runner(not self.unsafe_no_sandbox, self.test_seconds)
        self._tried: set[Suite] = set()
        # Only the copy that `prepare` makes for one run has these.
        self._written: Suite | None = None
        self._entry = ""
        self.evidence: dict[str, list[int]] = {}  # the written tests that each program passes

    def defaults(self, small: bool) -> dict[str, Any]:
        tree = {"judge": "tests", "width": 2, "branch": 4 if small else 2}
        return tree | ({"baseline": "best-of-n"} if small else {})  # it beat repairs in docs/results.md

    def start(self, problem: str) -> Draft:
        if len(problem) > LONGEST:
            raise InputError(f"The problem is longer than the limit of {LONGEST:,} characters. Shorten it.")
        suite = self._trusted(problem) if self._tests is not None else None
        if (suite := suite or Suite()) not in self._tried:
            self._try(suite)
            self._tried.add(suite)
        return Draft(problem)

    def _try(self, suite: Suite) -> None:
        """Run an empty program, so that a broken sandbox or hollow tests are found before any money is spent."""
        if not self._runner.sandboxed:
            log.warning("Running model-written programs with no sandbox: they can reach your files and the network.")
        report = self._runner.run("", suite)
        if suite.source and not report.error and report.passes == report.total:
            raise InputError(
                f"{self._origin} has no test that an empty program fails. "
                "Have its tests call the program, and import it as 'solution'."
            )
        if len(missing := missing_modules(suite)) > 1:
            log.warning(
                f"The tests import {' and '.join(missing)}, and the program stands in for each. "
                "Tests can import installed packages, but not your other files."
            )

    def _trusted(self, problem: str) -> Suite | None:
        """The tests whose passing confirms a program."""
        spec = read_spec(problem)
        if self._tests is not None:
            return read_suite(self._tests, self._origin, spec.entry)
        found = examples(spec.text, spec.entry)
        return read_suite("\n".join(found), "The problem's examples") if found else None

    async def prepare(self, problem: str, ask: Callable[[Prompt, int], Awaitable[list[str]]]) -> Task:
        if self._trusted(problem):
            return self
        spec = read_spec(problem)
        text = (
            f"{_statement(problem, spec)}\n\nDo not write the program. Write six tests of it in one ```python block, "
            f"typical cases first. Each test is one line: assert {spec.entry or 'NAME'}(arguments) == expected"
            + ("" if spec.entry else ", where NAME is a good name for the function.")
        )
        prefill = f"```python\nassert {spec.entry}(" if spec.entry else "```python\nassert"
        replies = await ask(Prompt(text, 256, prefill=prefill, prefill_stop=("\n```",)), TEST_REPLIES)
        tests, entry = written_tests(replies, spec.entry)
        if replies and not tests:
            log.warning("The model wrote no usable test, so programs are only checked to load. Give yours in --tests.")
        task = copy.copy(self)
        task._written = read_suite("\n".join(tests), "The model's tests") if tests else Suite()
        task._entry, task.evidence = entry, {}
        return task

    # Rules

    def step(self, state: Draft, thought: str) -> Step:
        if len(thought) > LONGEST:
            raise Illegal(f"it is longer than {LONGEST:,} characters")
        program = without_demo(read_program(self._spec(state.problem), thought), self._tests or "")
        if not program:
            raise Illegal("it has no program")
        return Step(Draft(state.problem, program), program)

    def read_thought(self, node: Node, reply: str) -> str:
        return reply

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        return self.step(node.state, reply)

    def key(self, state: Draft) -> Hashable:
        """Programs that differ only in comments and layout merge."""
        tree = parsed(state.program) if state.program else None
        try:
            return ast.dump(tree) if tree else state
        except RecursionError:
            return state

    def show(self, state: Draft) -> str:
        return ""

    def answer(self, state: Draft) -> str | None:
        return state.program

    async def check(self, problem: str, answer: str) -> Check:
        if suite := self._trusted(problem):
            report = await self._runner.arun(answer, suite)
            return Check(report.share, report.passed, report.feedback)
        entry = self._spec(problem).entry
        suite = self._written if self._written and self._written.source else Suite(entry)  # the name must exist
        report = await self._runner.arun(answer, suite)
        self.evidence[answer] = [test for test, failure in enumerate(report.outcomes) if not failure]
        if not report.passes and (report.error or not _defines_something(answer, entry)):
            return Check(0.0, False, report.feedback if report.error else f"It does not define {entry or 'anything'}.")
        if not suite.checks:
            return Check(0.5, None, "It loads, but there are no tests. Look for cases that it gets wrong.")
        advice = "Look for cases that they miss." if report.passed else "Trust the problem where they disagree."
        return Check(report.share, None, f"{report.feedback}\nA model wrote these tests, and may have erred. {advice}")

    def weigh(self, answers: Sequence[str]) -> Sequence[float] | None:
        """A written test counts by how many programs pass it: one that they all fail is probably wrong."""
        if not (self._written and self._written.checks):
            return None
        passed = [self.evidence.get(answer, ()) for answer in answers]
        weights = [1 + sum(test in each for each in passed) for test in range(len(self._written.checks))]
        return [sum(weights[test] for test in each) / sum(weights) for each in passed]

    def _spec(self, problem: str) -> Spec:
        spec = read_spec(problem)
        return spec._replace(entry=spec.entry or self._entry)

    # Prompts

    def goal(self, node: Node) -> str:
        spec = read_spec(node.problem)
        text = _statement(node.problem, spec)
        if self._tests is not None:
            # A model that sees the program imported tends to import it too.
            modules = "|".join(missing_modules(read_suite(self._tests, self._origin, spec.entry)))
            tests = re.sub(rf"(?m)^from (?:{modules}) import [\w, *]+\n", "", self._tests).strip()
            shown = tests if len(tests) <= SHOWN_TESTS else tests[:SHOWN_TESTS].rpartition("\n")[0] + "\n# and more"
            return f"{text}\n\nThe program must define what these tests use, and pass them:\n```python\n{shown}\n```"
        if self._written and self._written.source and not spec.signature:
            # Only the call is shown: programs that saw the expected values could not vouch for them.
            calls = (node for node in ast.walk(ast.parse(self._written.source)) if isinstance(node, ast.Call))
            usage = next((ast.unparse(call) for call in calls if getattr(call.func, "id", "") == self._entry), "")
            return f"{text}\n\nIt will be called like this: {usage or self._entry}"
        return text

    def _prompt(self, problem: str, text: str) -> Prompt:
        spec = read_spec(problem)
        imports = "".join(f"{source}\n" for _, source in spec.given if source.startswith(("import ", "from ")))
        # With the docstring, or a small model spends most of each sample copying it.
        prefill = "```python\n" + "\n\n".join(filter(None, [imports, spec.stub]))
        return Prompt(text, PROGRAM_TOKENS, prefill=prefill, prefill_stop=("\n```",), instead=_ONE_BLOCK)

    def attempt_prompt(self, node: Node) -> Prompt:
        return self._prompt(node.problem, self.goal(node))

    sample_prompt = direct_prompt = attempt_prompt

    def revise_prompt(self, root: Node, node: Node, feedback: str) -> Prompt:
        lesson = f"An earlier attempt:\n```python\n{node.thought}\n```\n\n{feedback}\n\nWrite a corrected program."
        return self._prompt(root.problem, f"{self.goal(root)}\n\n{lesson}")

    # Grading

    def check_target(self, problem: str, target: str | None) -> None:
        self._grading_suite(problem, "", target)

    def grade(self, problem: str, answer: str, target: str | None) -> Grade:
        program = read_program(read_spec(problem), answer) if len(answer) <= LONGEST else ""
        report = self._runner.run(program, self._grading_suite(problem, program, target))
        return {"correct": report.passed, "tests": report.share}

    def _grading_suite(self, problem: str, program: str, target: str | None) -> Suite:
        spec = read_spec(problem)
        if target and target.strip():
            suite: Suite | None = read_suite(target, "The target", spec.entry or _last_definition(program) or "missing")
        else:
            suite = self._trusted(problem)
        if suite is None:
            raise InputError("There are no tests to grade this program by. Add a 'target' column of tests, or --tests.")
        return suite


def _statement(problem: str, spec: Spec) -> str:
    if spec.signature and "```" not in problem:
        return f"Complete this Python function.\n```python\n{problem.strip()}\n```"
    return f"Write Python code for this problem.\n\n{problem.strip()}"


def _last_definition(program: str) -> str:
    tree = parsed(program)
    return next((node.name for node in tree.body[::-1] if isinstance(node, Definition)), "") if tree else ""


def _defines_something(program: str, entry: str) -> bool:
    tree = parsed(program)
    return bool(tree and (entry in bound(tree.body) if entry else tree.body))
