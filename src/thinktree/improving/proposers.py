"""Two ways to ask a model for an edit."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from thinktree.core.errors import InputError
from thinktree.core.prompts import Prompt
from thinktree.core.task import Task
from thinktree.core.tree import Node
from thinktree.improving import patches
from thinktree.improving.candidates import Candidates, FileTask
from thinktree.improving.locate.ranking import Suspect
from thinktree.improving.prompts import quoting
from thinktree.improving.prompts.files import FilePrompts
from thinktree.improving.prompts.repair import RepairPrompts, lookups
from thinktree.improving.prompts.score import ScorePrompts
from thinktree.improving.source import python
from thinktree.improving.source.excerpts import Part
from thinktree.improving.source.files import Lines
from thinktree.runtime.context import Context
from thinktree.runtime.parts import Proposer, Thought
from thinktree.runtime.sampler import Ask, Completion

QUESTIONS = 3  # times that a model may ask to see more, before one edit
PLACES, SAMPLES = 3, 4  # lines that a small model replaces at once, and replies for each
LONGEST = 900  # characters of a function's body that a small model writes out. `edit` and `lines` mend longer ones
ROUNDS = 3  # in which it may look for something new


class EditProposer(Proposer):
    whole = True

    def suit(self, task: Task) -> None:
        if not isinstance(task, FileTask):
            raise InputError("The proposers edit, rewrite and lines are for 'thinktree improve'. Use sample or list.")


async def prompts_for(run: Context, wanted: Sequence[tuple[Node, int]]) -> FilePrompts | RepairPrompts:
    """The run's prompts, once it is known how each of these nodes fails."""
    assert isinstance(run.task, Candidates)
    prompts = run.task.prompts
    if isinstance(prompts, RepairPrompts):
        await prompts.locator.trace([node for node, _ in wanted])
    return prompts


class _Prompting(EditProposer):
    """The first reply to a node is greedy: it is the model's best guess."""

    def __init__(self) -> None:
        self._turns = Counter[Node]()

    @abstractmethod
    def prompt(self, prompts: FilePrompts, node: Node, turn: int) -> Prompt: ...

    @abstractmethod
    async def repair(
        self, run: Context, prompts: RepairPrompts, turns: Sequence[tuple[Node, int]]
    ) -> list[list[Thought]]:
        """The thoughts of each turn, where there is a place to find."""

    async def write(self, run: Context, prompts: FilePrompts, turns: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        """The thoughts of each turn, where the prompt shows the files."""
        asks = [_ask(run, node, turn, self.prompt(prompts, node, turn)) for node, turn in turns]
        return await _whole(run, asks, [prompts.suspect(node, turn) for node, turn in turns])

    async def propose(self, run: Context, wanted: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        prompts = await prompts_for(run, wanted)
        turns = []
        for node, n in wanted:
            turns += [(node, turn) for turn in range(self._turns[node], self._turns[node] + n)]
            self._turns[node] += n
        if isinstance(prompts, RepairPrompts):
            thoughts = iter(await self.repair(run, prompts, turns))
        else:
            thoughts = iter(await self.write(run, prompts, turns))
        return [[thought for _ in range(n) for thought in next(thoughts)] for _, n in wanted]


def _ask(run: Context, node: Node, turn: int, prompt: Prompt, n: int = 1) -> Ask:
    prompt = prompt._replace(max_tokens=run.step_tokens or prompt.max_tokens)
    return Ask([node], prompt, n, temperature=None if turn or n > 1 else 0)


async def _whole(run: Context, asks: Sequence[Ask], parts: Sequence[Part | None]) -> list[list[Thought]]:
    answered = zip(asks, parts, await run.ask("propose", asks), strict=True)
    return [[_thought(ask, part, reply) for reply in replies] for ask, part, replies in answered]


def _thought(ask: Ask, suspect: Part | None, reply: Completion) -> Thought:
    thought, prefill = Thought(reply.text, reply.call, cut=reply.cut), ask.prompt.prefill
    if suspect and "." in suspect.name and prefill and reply.text.startswith(prefill):
        # The method's first lines were ours, and several classes may have a method that begins so.
        return thought._replace(text=f"{suspect.name}\n{reply.text}")
    return thought


class Editing(_Prompting):
    """The model sees the failure or the score, and what was tried on this path."""

    def __init__(self) -> None:
        super().__init__()
        self._replaced = Counter[tuple[Node, str, int]]()  # how often a small model was asked for each line
        self._tried = Counter[tuple[str, str]]()  # the same under a score, by the line's text, in any version

    def prompt(self, prompts: FilePrompts, node: Node, turn: int) -> Prompt:
        return prompts.edit(node, turn)

    async def write(self, run: Context, prompts: FilePrompts, turns: Sequence[tuple[Node, int]]) -> list[list[Thought]]:
        """Under a score, a small model replaces a single line on every other turn."""
        if not (isinstance(prompts, ScorePrompts) and prompts.small):
            return await super().write(run, prompts, turns)
        asks, readers = [], list[Callable[[Completion], Thought]]()
        for node, turn in turns:
            if turn % 2 and (place := self._next_place(prompts, node)):
                asks.append(place.ask(run, prompts.replacing_line(node, place.part.path, place.line)))
                readers.append(partial(place.thought, run))
            else:
                asks.append(_ask(run, node, turn, prompts.edit(node, turn)))
                readers.append(partial(_thought, asks[-1], prompts.suspect(node, turn)))
        return [list(map(read, replies)) for read, replies in zip(readers, await run.ask("propose", asks), strict=True)]

    def _next_place(self, prompts: ScorePrompts, node: Node) -> patches.Place | None:
        """Lines take turns by their weight."""
        weights = prompts.line_weights(node)
        if not weights:
            return None
        texts = {(part, at): (part.path, node.state[part.path][at]) for part, at in weights}

        def standing(line: tuple[Part, int]) -> float:
            path, text = texts[line]
            is_its_own = text not in node.lineage[0].state.get(path, ())  # it has had its say, and would copy that
            return weights[line] / (1 + is_its_own + self._tried[path, text]) ** 2

        line = max(weights, key=standing)
        self._tried[texts[line]] += 1
        return patches.Place(node, *line)

    async def repair(
        self, run: Context, prompts: RepairPrompts, turns: Sequence[tuple[Node, int]]
    ) -> list[list[Thought]]:
        if prompts.small:
            return [await self._replace_lines(run, prompts, node, turn) for node, turn in turns]
        thoughts: list[list[Thought]] = [[] for _ in turns]
        questions: list[list[int]] = [[] for _ in turns]  # the calls in which each asked to see more
        waiting = dict(enumerate(turns))
        for left in reversed(range(QUESTIONS + 1)):
            asks = [_ask(run, node, turn, prompts.edit(node, may_ask=left > 0)) for node, turn in waiting.values()]
            for at, replies in zip([*waiting], await _whole(run, asks, [None] * len(asks)), strict=True):
                asked = [lookup for reply in replies for lookup in lookups(reply.text)]
                prompts.asked += asked
                if asked and left:
                    questions[at] += [call for reply in replies for call in reply.calls]
                else:
                    thoughts[at] = [reply._replace(earlier=tuple(questions[at])) for reply in replies]
                    del waiting[at]
        return thoughts

    async def _replace_lines(self, run: Context, prompts: RepairPrompts, node: Node, turn: int) -> list[Thought]:
        for _ in range(ROUNDS):
            suspect = prompts.next_suspect(node, "edit")
            if not suspect or (turn % 2 and prompts.locator.case(node).missing):
                (thoughts,) = await _whole(run, [_ask(run, node, turn, prompts.rewrite(node, None), SAMPLES)], [None])
                return thoughts
            places = [patches.Place(node, suspect.part, line) for line in self._next_lines(prompts, node, suspect)]
            asks = [place.ask(run, prompts.replacing_line(node, suspect, place.line), SAMPLES) for place in places]
            thoughts = await patches.written(run, places, asks)
            if thoughts:
                return thoughts
        return []

    def _next_lines(self, prompts: RepairPrompts, node: Node, suspect: Suspect) -> list[int]:
        """Each gets turns in proportion to its weight, and to the model's surprise at it."""
        path, lines = suspect.part.path, node.state[suspect.part.path]
        prose = python.prose_lines(lines) if path.endswith(".py") else set()
        shown = [at for span in quoting.view(suspect, lines, prompts.view_room) for at in span]
        surprise = prompts.locator.case(node).surprise

        def standing(at: int) -> float:
            return suspect.lines[at] * (0.1 + surprise.get((path, at), 0.0)) / (1 + self._replaced[node, path, at]) ** 2

        code = [at for at in shown if at not in prose and any(map(str.isalnum, lines[at]))]
        chosen = sorted(code, key=standing, reverse=True)[:PLACES]
        self._replaced.update((node, path, at) for at in chosen)
        return chosen


class Rewriting(_Prompting):
    """The model writes a function or a file afresh."""

    def __init__(self) -> None:
        super().__init__()
        self._copied: set[tuple[Node, Part]] = set()  # a small model that wrote one out unchanged would do so again

    def prompt(self, prompts: FilePrompts, node: Node, turn: int) -> Prompt:
        return prompts.rewrite(node, turn)

    async def repair(
        self, run: Context, prompts: RepairPrompts, turns: Sequence[tuple[Node, int]]
    ) -> list[list[Thought]]:
        asks, parts = [], []
        for node, turn in turns:
            suspect = prompts.next_suspect(node, "rewrite")
            n = self._samples(node, suspect) if prompts.small else 1
            asks.append(_ask(run, node, turn, prompts.rewrite(node, suspect), n))
            parts.append(suspect.part if suspect else None)
        thoughts = await _whole(run, asks, parts)
        for (node, _), part, replies in zip(turns, parts, thoughts, strict=True):
            if part and _are_mostly_copies(replies, part.of(node.state)):
                self._copied.add((node, part))
        return thoughts

    def _samples(self, node: Node, suspect: Suspect | None) -> int:
        if not suspect:
            return SAMPLES
        if (node, suspect.part) in self._copied:
            return 0
        lines = node.state[suspect.part.path]
        size = quoting.size(lines[quoting.body_of(suspect, lines) : suspect.part.end])
        return SAMPLES if size <= LONGEST else 0


def _are_mostly_copies(replies: Sequence[Thought], lines: Lines) -> bool:
    old = "\n".join(lines).strip()
    return sum(old in reply.text for reply in replies) > len(replies) / 2
