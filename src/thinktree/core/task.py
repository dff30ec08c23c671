"""A task is the rules and the prompts of one kind of problem."""

import re
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from thinktree.core.answers import same_answer
from thinktree.core.errors import Illegal, InputError
from thinktree.core.text import items
from thinktree.core.tree import Check, Node

Verdict = bool | float | tuple[bool | float, str] | Check | None
Grade = dict[str, bool | float]  # "correct", and the task's other measures


class Prompt(NamedTuple):
    """A prompt and the shape of its reply. A plain string serves wherever one is asked for."""

    text: str
    max_tokens: int | None = None  # None: the usual limit for its role
    examples: tuple[tuple[str, str], ...] = ()  # earlier turns: what was asked, and the reply to imitate
    stop: tuple[str, ...] = ()  # the model may stop here; the reply is cut here in any case
    # An embedded model can be made to continue a reply. Any other is told `instead`, at the end of the text.
    prefill: str = ""  # how the reply begins
    instead: str = ""
    prefill_stop: tuple[str, ...] = ()  # further stops, only where the reply is continued
    so_far: str = ""  # comes before the prefill, and is no part of the reply: the steps already taken


class Step(NamedTuple):
    """A new state, for a task that rewrites the thought or finds an answer outside the state."""

    state: Any
    thought: str
    repair: str = ""  # what was wrong with the thought as proposed
    answer: str | None = None


class Steps(NamedTuple):
    """The state of a task that has no other."""

    problem: str
    steps: tuple[str, ...] = ()


class Task:
    """Subclass this and override what your problem needs: every method has a default.

    Rules take a state, which is any value that you like. Prompts take a node, which has `problem`, `steps` and
    `state`. One object may serve many runs at once, so keep what changes in the state.
    """

    name: str = "task"
    max_depth: int = 6
    labels: Mapping[str, float] = {"sure": 1.0, "likely": 0.5, "impossible": 0.0}
    whole_answers: bool = False  # a thought is a whole answer, and its children are revisions of it
    judge_solved: bool = False  # answers that pass the check still differ in quality, so the judge picks one

    def defaults(self, embedded: bool) -> dict[str, Any]:
        """Options that apply where the user sets none."""
        return {}

    async def prepare(self, problem: str, ask: Callable[[Prompt, int], Awaitable[list[str]]]) -> "Task":
        """The task for this one problem. `ask(prompt, n)` buys up to n replies from the run's budget."""
        return self

    # Rules

    def start(self, problem: str) -> Any:
        """The first state. Raise `InputError` for a problem that the task cannot take."""
        return Steps(problem)

    def step(self, state: Any, thought: str) -> Any:
        """The next state, or a `Step`. Raise `Illegal` for a thought that breaks the rules."""
        return Steps(state.problem, (*state.steps, thought))

    def key(self, state: Any) -> Hashable:
        """States with equal keys merge."""
        try:
            hash(state)
        except TypeError:
            return repr(state)
        return cast(Hashable, state)

    def show(self, state: Any) -> str:
        """The state in words, for prompts and for people."""
        return "" if isinstance(state, Steps) else str(state)

    def answer(self, state: Any) -> str | None:
        """The answer of a finished state, and None for any other."""
        found = isinstance(state, Steps) and state.steps and re.search(r"(?i)\banswer:\s*(.+)", state.steps[-1])
        return found[1].strip() if found else None

    def partial_answer(self, state: Any) -> str | None:
        """What an unfinished state is worth returning as, if anything."""
        return None

    def check(self, problem: str, answer: str) -> Verdict | Awaitable[Verdict]:
        """A rule's verdict on an answer, or None where no rule can tell."""
        return None

    def weigh(self, answers: Sequence[str]) -> Sequence[float] | None:
        """New values for all the checked answers so far, where each one's worth depends on the others."""
        return None

    def moves(self, state: Any) -> Sequence[str]:
        """Every legal thought. The proposers `legal` and `ranked` need it."""
        raise NotImplementedError

    def oracle(self, state: Any) -> float:
        """The exact value of a state. Only the `oracle` judge calls it."""
        raise NotImplementedError

    def confidence(self, thought: str) -> tuple[str, float | None]:
        """A listed thought without the confidence that the model attached, and that confidence."""
        return thought, None

    def read_thought(self, node: Node, reply: str) -> str:
        """The one thought in a sampled reply."""
        return next(iter(items(reply)), "")

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        """Where a whole reply leads from a node. Baselines are not `guarded`: their steps stay unrepaired."""
        state, thoughts = node.state, []
        for line in items(reply):
            step = self.take(state, line)
            state = step.state
            thoughts.append(step.thought)
            if self.answer(state) is not None:
                return Step(state, "\n".join(thoughts))
        raise Illegal("it reaches no answer")

    def take(self, state: Any, thought: str) -> Step:
        """`step`, always as a `Step`."""
        result = self.step(state, thought)
        return result if isinstance(result, Step) else Step(result, thought)

    def has(self, method: str) -> bool:
        """Whether this task overrides an optional method."""
        return getattr(type(self), method) is not getattr(Task, method)

    # Prompts

    def goal(self, node: Node) -> str:
        """What is to be done, as the default prompts and votes give it."""
        return f"Problem: {node.problem}"

    def describe(self, node: Node) -> str:
        """The problem and the progress on it, as the default prompts give them."""
        steps = "".join(f"{step}\n" for step in node.steps) or "(none)\n"
        return f"{self.goal(node)}\nSteps so far:\n{steps}" + (f"Now: {node.shown}\n" if node.shown else "")

    def sample_prompt(self, node: Node) -> Prompt | str:
        return f"{self.describe(node)}\nWrite only the next step, on one line. {_ENDING}"

    def list_prompt(self, node: Node, n: int) -> Prompt | str:
        return f"{self.describe(node)}\nList {n} different next steps, one a line, and nothing else. {_ENDING}"

    def value_prompts(self, node: Node) -> Sequence[Prompt | str]:
        """Questions to be answered with one of `labels`. The judge adds how to reply."""
        question = "Can this lead to a right answer?" if node.answer is None else "Is this answer right?"
        return [f"{self.describe(node)}\n{question}"]

    def attempt_prompt(self, node: Node) -> Prompt | str:
        """Asks for all the rest of a solution."""
        return f"{self.describe(node)}\nWrite all the remaining steps, one a line, and nothing else. {_ENDING}"

    def direct_prompt(self, node: Node) -> Prompt | str:
        """Asks for the answer with no reasoning, for the `io` baseline."""
        if self.has("step"):
            return self.attempt_prompt(node)  # the rules can only confirm an answer that is written as steps
        return f"{self.goal(node)}\nReply with one line, 'Answer: ' and the answer."

    def revise_prompt(self, root: Node, node: Node, feedback: str) -> Prompt | str:
        """Asks for a new attempt from the root, after a failed one."""
        prompt = as_prompt(self.attempt_prompt(root))
        lesson = f"An earlier attempt:\n{node.thought}\n\nFeedback on it: {feedback}\n\nWrite a better attempt."
        return prompt._replace(text=f"{prompt.text}\n\n{lesson}")

    # Grading

    def grade(self, problem: str, answer: str, target: str | None) -> Grade:
        """Measure an answer. Only a grader sees a target, so none can leak into a search."""
        if target is None:
            raise InputError(f"The task '{self.name}' grades against a target. Add a 'target' column.")
        return {"correct": same_answer(answer, target)}


_ENDING = "A step that ends the work reads 'Answer: ' and the answer."


def as_prompt(prompt: Prompt | str) -> Prompt:
    return Prompt(prompt) if isinstance(prompt, str) else prompt
