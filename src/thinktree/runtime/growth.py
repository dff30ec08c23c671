"""Adds thoughts to the tree under a task's rules: the guardrail, merging and checks."""

import inspect
from collections.abc import Awaitable, Hashable, Sequence

from thinktree.core.answers import marked_answer
from thinktree.core.errors import Illegal
from thinktree.core.task import Step, Task
from thinktree.core.text import clip
from thinktree.core.tree import Check, Node, Tree
from thinktree.runtime.clock import Clock
from thinktree.runtime.parts import Thought
from thinktree.runtime.sampler import Completion
from thinktree.runtime.verifier import Checker, check_answer

EMPTY = "the reply was empty"
CUT = "the token limit cut it off"


class Growth:
    def __init__(self, task: Task, tree: Tree, checkers: Sequence[Checker], clock: Clock) -> None:
        self._task, self._tree, self._clock = task, tree, clock
        self._checkers = [task.check, *checkers]
        self._seen: dict[Hashable, Node] = {(task.key(tree.root.state), None): tree.root}
        self.finished: list[Node] = []  # every node with an answer, merged ones too: a repeat is a vote
        self.solved = self.answered = False

    def add_thought(self, parent: Node, thought: Thought) -> Node:
        node = self._add(parent, thought.text, thought.call)
        node.confidence = thought.confidence
        try:
            if not thought.text:
                raise Illegal(CUT if thought.cut else EMPTY)
            step = self._task.take(parent.state, thought.text)
            answer = self._answer(step)
            if thought.cut and answer is not None:
                raise Illegal(CUT)
        except Illegal as error:
            node.fate, node.why = "illegal", str(error)
        else:
            self._place(node, step, answer)
        return node

    def add_attempt(self, parent: Node, completion: Completion, guarded: bool) -> Node:
        """A whole reply. Under a finished node it is a revision, which starts from the root."""
        node = self._add(parent, completion.text.strip(), completion.call)
        node.attempt = True
        start = parent if parent.answer is None else self._tree.root
        text = completion.text.rpartition("\n")[0] if completion.cut else completion.text
        try:
            if not text.strip():
                raise Illegal(CUT if completion.cut else EMPTY)
            step = self._task.read_attempt(start, text, guarded)
            if completion.cut and step.answer is not None and not (marked_answer(text) or text.count("```") > 1):
                if self._task.whole_answers:
                    raise Illegal(CUT)
                step, node.why = step._replace(answer=None), CUT  # the last thing that it said is no answer
        except Illegal as error:
            node.fate, node.why = "illegal", CUT if completion.cut else str(error)
        else:
            self._place(node, step, self._answer(step))
        return node

    async def check(self, nodes: Sequence[Node]) -> None:
        """Let the rules decide the finished ones among new nodes."""
        new = [node for node in nodes if node.answer is not None and node.fate != "merged"]
        waiting = {}
        for node in new:
            assert node.answer is not None
            if self._clock.left() == 0:
                self._unchecked(node)
            elif inspect.isawaitable(verdict := check_answer(self._checkers, node.problem, node.answer)):
                waiting[node] = _boxed(verdict)
            else:
                self._decide(node, verdict)
        if waiting:
            for node, box in zip(waiting, await self._clock.gather(list(waiting.values())), strict=True):
                self._decide(node, box[0]) if box else self._unchecked(node)
        for node in nodes:
            if node.answer is not None and node.merged_into is not None:
                twin = self._tree.nodes[node.merged_into]
                node.answer, node.check = twin.answer, twin.check
        self.finished += [node for node in nodes if node.answer is not None]
        if new and self._task.has("weigh"):
            self._reweigh()

    def _add(self, parent: Node, text: str, call: int | None) -> Node:
        node = self._tree.add(parent, text)
        if call is not None:
            node.calls.append(call)
        return node

    def _answer(self, step: Step) -> str | None:
        answer = self._task.answer(step.state) if step.answer is None else step.answer
        return None if answer is None else str(answer)

    def _place(self, node: Node, step: Step, answer: str | None) -> None:
        node.state, node.thought, node.repair, node.answer = step.state, step.thought, step.repair, answer
        node.shown = self._task.show(step.state)
        key = self._task.key(step.state), answer
        twin = self._seen.setdefault(key, node)
        if twin.depth > node.depth and answer is None:
            self._seen[key] = node  # by this shorter way, more steps are left
        elif twin is not node:
            node.fate, node.merged_into, node.why = "merged", twin.id, f"the same state as #{twin.id}"

    def _decide(self, node: Node, check: Check | None) -> None:
        node.check = check
        if check and check.passed is False:
            node.why = f"it fails the check: {clip(check.feedback, 200)}" if check.feedback else "it fails the check"
            node.fate = "open" if self._task.whole_answers else "pruned"  # a whole answer can still be revised
        else:
            node.fate, node.why = "answer", "it passes the check" if node.solved else ""
            self.solved |= node.solved
            self.answered = True
        if check:
            self._tree.log("judge", node)

    def _unchecked(self, node: Node) -> None:
        node.answer, node.fate, node.why = None, "pruned", "the run stopped before it was checked"

    def _reweigh(self) -> None:
        values = self._task.weigh([node.answer or "" for node in self.finished])
        for node, value in zip(self.finished, values or (), strict=False):
            node.check = node.check and node.check._replace(value=value)


async def _boxed(verdict: Awaitable[Check | None]) -> tuple[Check | None]:
    return (await verdict,)  # tells "no rule applies" from "cut short"
