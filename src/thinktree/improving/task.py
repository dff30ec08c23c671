"""The task behind `improve`. Its problem names the files, one a line, and after an empty line the goal.

A first line that ends with a slash is the project's folder, so that a bench can have a project for each row.
"""

import copy
import functools
import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinktree import sandbox
from thinktree.core.abilities import Finding, Observe
from thinktree.core.errors import Illegal, InputError
from thinktree.core.options import option
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Task, Verdict
from thinktree.core.tree import Check, Measured, Node
from thinktree.improving.edits.replies import edited, ends_inside_a_block
from thinktree.improving.measure import protected, recipes, withheld
from thinktree.improving.measure.experiment import Experiment
from thinktree.improving.measure.lab import Commands, Lab
from thinktree.improving.prompts import Briefing
from thinktree.improving.source import files
from thinktree.improving.source.files import Version
from thinktree.improving.workspace.access import Access, programs_in, readable_paths
from thinktree.improving.workspace.project import Project
from thinktree.improving.workspace.shell import Shell
from thinktree.runtime.sampler import digest
from thinktree.sandbox import secrets


@dataclass(eq=False)
class Edit(Task):
    capabilities: Collection[str] = ()
    context: int | None = None
    jobs: int | None = option("Candidates that run at once (one a core, up to 4; one if there is a score).", 1, 64)
    check_memory_mb: int = option("Memory limit of each process of a command.", 16, default=4096)
    env: list[str] | None = None
    read: list[str] | None = option("A file or folder that the commands may read. Its secrets are masked. Repeat it.")
    allow_network: bool = option("Let the commands reach the network.", default=False)
    unsafe_no_sandbox: bool = option("Run a model's code with access to your files and network.", default=False)

    name = "edit"
    max_depth = 8
    whole_answers = cumulative = True

    def __post_init__(self) -> None:
        self.commands, self.folder = Commands(), Path.cwd()
        self._experiment: Experiment | None = None
        self.versions: dict[str, dict[str, bytes]] = {}  # by diff, the bytes of the files
        self._sources: dict[str, files.Source] = {}
        self._command_lines: list[str] = []  # with those that they lead to
        self._lab: Lab
        self.briefing: Briefing
        self.fingerprint = ""  # of the project, so that a resumed run trusts no verdict on other files

    def judged_by(self, folder: Path, check: Any, metric: Any, holdout: Any, sign: int, seconds: float | None) -> Task:
        if not (check or metric):
            raise InputError('Say how to judge a change: --check "pytest -q", or --minimize or --maximize a command.')
        task = copy.copy(self)
        task.commands, task.folder = Commands(check, metric, holdout, sign, seconds), folder
        return task

    def defaults(self, small: bool) -> dict[str, Any]:
        doubts = small and {"tokens", "scores"} <= set(self.capabilities) and not self.commands.metric
        search = {"method": "ab-mcts", "judge": "tests", "steps": 10**5, "patience": 100 if doubts else 40}
        # The first two share one reading of the file, and fix most bugs before the dearer prompt of `edit` is read.
        cheap_first = {"proposers": ["rewrite", "lines", "edit"], "width": 2}
        return search | {"proposer": "edit", "proposers": ["edit", "rewrite"]} | (cheap_first if doubts else {})

    def read_problem(self, problem: str) -> tuple[Path, dict[str, files.Source], str]:
        """The project's folder, the files and the goal."""
        listed, _, goal = problem.partition("\n\n")
        names, folder = listed.split("\n"), self.folder
        if names[0].endswith("/") and len(names) > 1:
            folder /= names.pop(0)
        return folder.resolve(), files.read_sources(folder.resolve(), names), goal.strip()

    def start(self, problem: str) -> Version:
        return {path: source.lines for path, source in self.read_problem(problem)[1].items()}

    async def begin(self, root: Node, observe: Observe, dry: bool) -> "Edit | Finding":
        task, commands = copy.copy(self), self.commands
        task.folder, task._sources, goal = self.read_problem(root.problem)
        lines = [each for each in commands[:3] if each and not callable(each)]
        sandboxed = bool(lines) and not self.unsafe_no_sandbox
        sandbox.platform(sandboxed).require()
        paths = readable_paths(self.read or (), self.folder)
        access = Access(
            [*secrets.named_variables(self.env or ())], paths, self.allow_network, programs_in(lines, task.folder)
        )
        project = Project.at(task.folder, task._sources, access.paths)
        task.versions = {"": {path: source.data for path, source in task._sources.items()}}
        judges = [*(each for each in commands if not callable(each)), *(self.env or ()), *(self.read or ())]
        task.fingerprint = digest(ascii((project.stamp, task.versions, judges)))
        shell = Shell(project, access, sandboxed, self.check_memory_mb, [*task._sources])
        alone = commands.metric or callable(commands.check)  # a timing needs the machine, and a function its process
        task._lab = Lab(project, commands, shell, self.jobs or (1 if alone else min(os.cpu_count() or 1, 4)))
        task._experiment = experiment = Experiment(task._lab, commands, task.versions, task.fingerprint)
        try:
            measured = await task._measure_start(experiment, shell, observe, dry)
        except BaseException:
            task.close()
            raise
        if not measured or (experiment.starts[0].passed and not commands.metric):
            task.close()
            passing = Finding("solved", "The check already passes.", None, "", {"before": 1.0, "after": 1.0})
            return passing if measured else Finding("no_answer", "The start was not measured.")
        start, small = experiment.starts[0], "small" in self.capabilities
        start = start._replace(output=shell.mask(start.output))  # an earlier release stored it unmasked
        root.metric, root.shown = start.metric, start.output[-2000:]
        characters = min(6_000 if small else 40_000, self.context or 10**9)  # a third of the context, or so
        task._command_lines = recipes.followed(lines, task.folder)
        locked = protected.locked(root.state, task._command_lines)
        task.briefing = Briefing(
            goal, commands.masked(shell.mask), start, characters, small, locked, "continues" in self.capabilities
        )
        return task

    async def _measure_start(self, experiment: Experiment, shell: Shell, observe: Observe, dry: bool) -> bool:
        try:
            measured = await experiment.begin(observe, dry)
        except InputError:  # a command that cannot run may only lack something
            await self._refuse_if_withheld(experiment, shell, observe)
            raise
        await self._refuse_if_withheld(experiment, shell, observe)
        return measured

    async def _refuse_if_withheld(self, experiment: Experiment, shell: Shell, observe: Observe) -> None:
        check, metric, other = self.commands[:3]
        for holdout, command in ((False, metric or check), (True, other)):
            trials = experiment.held_out if holdout else experiment.starts
            if trials and not callable(command):
                run = functools.partial(self._lab.run, self.versions[""], holdout)
                look = functools.partial(withheld.missing, shell, trials[0], run)
                if message := await observe(f"{self.fingerprint} withheld {holdout} {shell.access.network}", look):
                    raise InputError(message) from None

    def key(self, state: Version) -> Hashable:
        return tuple(state.values())

    def show(self, state: Version) -> str:
        return ""

    def is_cut_short(self, node: Node, reply: str) -> bool:
        return ends_inside_a_block(node.state, reply)

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        version = edited(node.state, reply)
        start = {path: source.lines for path, source in self._sources.items()}
        protected.refuse_changed_tests(start, version, self._command_lines)
        if not (diff := files.diff(self._sources, version)):
            raise Illegal("it goes back to the start")
        self.versions[diff] = {path: source.encoded(version[path]) for path, source in self._sources.items()}
        return Step(version, files.changes(node.state, version), answer=diff)

    async def check(self, problem: str, answer: str) -> Verdict:
        assert self._experiment
        trial = self._experiment.judged(await self._lab.run(self.versions[answer]), answer)
        output = trial.output[-1900:]
        return Check(trial.share, trial.passed, output) if trial.metric is None else Measured.of(trial.metric, output)

    def is_worth_revising(self, node: Node) -> bool:
        """Under a lone check, only progress is built on: a small model that edits its own failure does worse."""
        if self.commands.metric or not node.parent:
            return True
        before = node.parent.value if node.parent.check else self.briefing.start.share
        return node.value > before or (node.value == before and "small" not in self.capabilities)

    def seconds_to_confirm(self, finished: Sequence[Node]) -> float:
        return self._experiment.seconds_to_confirm(finished) if self._experiment else 0.0

    async def confirm(self, finished: Sequence[Node], observe: Observe) -> None:
        if self._experiment:
            await self._experiment.confirm(finished, observe)

    def finding(self, finished: Sequence[Node]) -> Finding:
        return self._experiment.finding(finished) if self._experiment else Finding("no_answer", "Nothing was tried.")

    def close(self) -> None:
        if self._experiment:
            self._lab.close()

    def attempt_prompt(self, node: Node) -> Prompt:
        return self.briefing.edit(node)

    def direct_prompt(self, node: Node) -> Prompt:
        return self.briefing.edit(node)

    def revise_prompt(self, root: Node, node: Node, feedback: str) -> Prompt:
        return self.briefing.edit(node)

    def merge_prompt(self, root: Node, nodes: Sequence[Node]) -> Prompt:
        return self.briefing.edit(nodes[0], others=nodes[1:])
