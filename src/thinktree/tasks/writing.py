"""Creative writing: a coherent passage whose four paragraphs end with four given sentences (Yao et al. 2023)."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from thinktree.core.abilities import Grade
from thinktree.core.answers.comparing import LONGEST
from thinktree.core.errors import Illegal, InputError
from thinktree.core.options import option
from thinktree.core.prompts import Prompt
from thinktree.core.task import Step, Task
from thinktree.core.text import without_thinking
from thinktree.core.tree import Check, Node
from thinktree.tasks.presets import WRITING

LONGEST_PROBLEM = 8000  # characters
OPENING = 16  # characters of an ending
PLAN_TOKENS, PASSAGE_TOKENS = 220, 700

_TITLES = "".join(rf"(?<!\b{title}\.)" for title in ("Mr", "Mrs", "Ms", "Dr", "St", "Prof", "vs", "[A-HJ-Z]"))
_BETWEEN = re.compile(rf"(?:(?<=[.!?…]){_TITLES}|(?<=[.!?][\"”’']))\s+(?=[^a-z\s])")
_UNMARKED = re.compile(r"(?<=[a-z]) (?=(?:The|There|He|She|It|They|We|You|Just) [a-z])")
_NUMBERING = re.compile(r"^(?:\(?\d[.):]|[-*•])\s+")
_PASSAGE = re.compile(r"(?im)^[#* \t]*(?:(?:the|final|revised) )?passage[* \t]*(?::[* \t]*|$)")
_PLAN = re.compile(r"(?i)\A[#*\s]*plan[* \t]*(?::[* \t]*|\n)")
_LABEL = re.compile(r"(?im)^[#* \t]*paragraph \d[* \t]*(?:[:.][* \t]*|$)")


class Draft(NamedTuple):
    endings: tuple[str, ...]
    plan: str = ""
    passage: str | None = None


@dataclass(eq=False)
class Writing(Task):
    """The first thought is a plan and the second a passage. A rule checks the endings; the judge, the coherence."""

    own_words: int = option("Different words that each paragraph must add to the given sentences.", 0, 200, default=8)
    capabilities: Collection[str] = ()

    name = "writing"
    self_contained = True
    rated_for_coherence = True
    presets = WRITING
    max_depth = 2
    labels = {str(score): (score - 1) / 9 for score in range(1, 11)}  # noqa: RUF012
    judge_solved = True

    def defaults(self, small: bool) -> dict[str, Any]:
        return {"method": "beam", "proposer": "sample", "judge": "vote", "width": 1, "branch": 5, "samples": 5}

    # Rules

    def start(self, problem: str) -> Draft:
        return Draft(_read_endings(problem))

    def step(self, state: Draft, thought: str) -> Step:
        if state.plan:
            return _finish(state, thought)
        plan = _PLAN.sub("", _PASSAGE.split(thought)[0]).strip()
        if not plan:
            raise Illegal("it has no plan")
        return Step(state._replace(plan=plan), plan)

    def read_thought(self, node: Node, reply: str) -> str:
        return reply.strip()

    def read_attempt(self, node: Node, reply: str, guarded: bool) -> Step:
        return _finish(node.state, reply)

    def show(self, state: Draft) -> str:
        return ""

    def answer(self, state: Draft) -> str | None:
        return state.passage

    def check(self, problem: str, answer: str) -> Check:
        endings, paragraphs = _read_endings(problem), _paragraphs(answer)
        faults, place, said = [], 0, set(_words(" ".join(endings)))
        for number, ending in enumerate(endings, 1):
            found = next((i for i in range(place, len(paragraphs)) if _ends_with(paragraphs[i], ending)), None)
            if found is None:
                faults.append(f"Paragraph {number} must end with exactly this sentence: {ending}")
                continue
            place = found + 1
            if len(set(_words(paragraphs[found])) - said) < self.own_words:
                faults.append(f"Paragraph {number} needs sentences of its own that lead up to its ending.")
            said.update(_words(paragraphs[found]))  # so that one filler cannot pad all four
        share = (4 - len(faults)) / max(4, len(paragraphs))
        if len(paragraphs) != 4:
            faults.insert(0, f"The passage must have four paragraphs, and has {len(paragraphs)}.")
        return Check(share, None if faults else True, "\n".join(faults) or "All four endings are in place.")

    # Prompts

    def goal(self, node: Node) -> str:
        endings = "".join(f"\nParagraph {i} must end with: {each}" for i, each in enumerate(node.state.endings, 1))
        return f"Write a coherent passage of four short paragraphs.{endings}"

    def describe(self, node: Node) -> str:
        return f"{self.goal(node)}\n" + (f"\nPlan:\n{node.state.plan}\n" if node.state.plan else "")

    def sample_prompt(self, node: Node) -> Prompt:
        if node.state.plan:
            return self._passage_prompt(node, "Follow the plan. ")
        text, stop = f"{self.describe(node)}\nDo not write it yet. Write only", ("\n5.",)
        if self._steers:  # left free, a small model writes the whole passage here, and is cut off
            text += f" 'Plan:' and {_STORY_PLAN}."
            return Prompt(text, PLAN_TOKENS, prefill="Plan:\n1.", prefill_stop=stop, pattern=_PLAN_FORM)
        text += " a plan: four numbered lines that say what leads up to each ending."
        return Prompt(text, PLAN_TOKENS, prefill="1.", prefill_stop=stop)

    def list_prompt(self, node: Node, n: int) -> Prompt:
        raise InputError("A plan or a passage does not fit on one line of a list. Use --proposer sample for writing.")

    def attempt_prompt(self, node: Node) -> Prompt:
        if node.state.plan:
            return self.sample_prompt(node)
        plan = _STORY_PLAN if self._steers else "a plan of four short lines"
        request = f"First write 'Plan:' and {plan}. Then write 'Passage:' and the passage."
        text, form = f"{self.describe(node)}\n{request}", self._form(node, _PLAN_FORM + r"\n\nPassage:\n")
        return Prompt(text, PLAN_TOKENS + PASSAGE_TOKENS, prefill="Plan:\n1.", pattern=form)

    def direct_prompt(self, node: Node) -> Prompt:
        return self._passage_prompt(node, "")

    def revise_prompt(self, root: Node, node: Node, feedback: str) -> Prompt:
        lesson = f"An earlier passage:\n{node.answer or node.thought}\n\nFeedback on it:\n{feedback}"
        return self._passage_prompt(root, f"{lesson}\n\nImprove it. ")

    def value_prompts(self, node: Node) -> Sequence[Prompt | str]:
        if node.state.passage is not None:
            return [self.coherence_prompt(node.state.passage)]
        return [f"{self.describe(node)}\nHow coherent would a passage that follows this plan be, {_SCALE}?"]

    @staticmethod
    def coherence_prompt(passage: str) -> Prompt:
        """A question to be answered with one of `labels`."""
        return Prompt(f"Passage:\n{passage}\n\nHow coherent is this passage, {_SCALE}?")

    def _passage_prompt(self, node: Node, request: str) -> Prompt:
        return Prompt(f"{self.describe(node)}\n{request}{_PASSAGE_ONLY}", PASSAGE_TOKENS, pattern=self._form(node))

    @property
    def _steers(self) -> bool:
        return bool(self.own_words) and "grammars" in self.capabilities

    def _form(self, node: Node, before: str = "") -> str:
        """Steers each paragraph to its ending: the model writes two or three sentences, and is then given that one."""
        paragraphs = (f"({_sentence_unlike(each)} ){{2,3}}{_literal(each)}" for each in node.state.endings)
        return before + "\n\n".join(paragraphs) if self.own_words else ""

    # Grading

    def grade(self, problem: str, answer: str, target: str | None) -> Grade:
        check = self.check(problem, _passage(answer, _read_endings(problem)) if len(answer) <= LONGEST else "")
        return {"correct": check.passed is True, "endings": check.value}


_PASSAGE_ONLY = "Reply with only the four paragraphs, with a blank line between them. Copy each ending word for word."
_STORY_PLAN = "a plan of four short lines that joins the endings into one story"
_PLAN_FORM = r"([^\n]{9,220}\n[234]\.){3}[^\n]{9,220}"
_SCALE = "from 1 (unrelated sentences) to 10 (every sentence follows naturally from the ones before)"


def _literal(text: str) -> str:
    return re.sub(r"[][\\.^$*+?(){}|]", r"\\\g<0>", text)  # re.escape also escapes what other engines refuse


def _sentence_unlike(ending: str) -> str:
    """One that does not open as the ending does, or a small model would write that twice."""
    head = "".join(itertools.takewhile(lambda each: each.isalnum() or each in " ',", ending[:OPENING])) or "#"
    departures = (f"{head[:at]}[^{letter}.!?\\n]" for at, letter in enumerate(head))
    return f'({"|".join(departures)})[^.!?\\n]{{12,240}}[.!?]"?'


def _read_endings(problem: str) -> tuple[str, ...]:
    if len(problem) > LONGEST_PROBLEM:
        raise InputError(f"The four sentences are longer than the limit of {LONGEST_PROBLEM:,} characters.")
    lines = [_NUMBERING.sub("", " ".join(line.split())) for line in problem.splitlines() if line.strip()]
    marked = [part for part in _BETWEEN.split(" ".join(lines)) if part]
    # A few lines of the paper's data hold a fragment with no full stop.
    for found in (lines, marked, [piece for part in marked for piece in _UNMARKED.split(part)]):
        if len(found) == 4 and all(map(_words, found)):
            return tuple(found)
    raise InputError(
        f"The task 'writing' needs four sentences, and found {len(marked)}. Put each on a line of its own."
    )


def _finish(draft: Draft, reply: str) -> Step:
    passage = _passage(reply, draft.endings)
    if not passage:
        raise Illegal("it has no passage")
    return Step(draft._replace(passage=passage), passage)


def _passage(reply: str, endings: Sequence[str]) -> str:
    """The paragraphs of a reply, without a plan, a title, labels, or remarks to the reader."""
    *before, text = _PASSAGE.split(without_thinking(reply))
    paragraphs = _paragraphs(_LABEL.sub("\n", text))
    if not before and _PLAN.match(text):  # the passage has no heading, so the plan is the first block
        paragraphs = _paragraphs(_PLAN.sub("", text).strip().partition("\n\n")[2])
    body = itertools.dropwhile(lambda each: _is_heading(each) and not _ends_with(each, endings[0]), paragraphs)
    paragraphs = [*body] or paragraphs[-1:]
    if paragraphs[4:] and _ends_with(paragraphs[3], endings[3]) and _is_remark(paragraphs[4]):
        del paragraphs[4:]
    return "\n\n".join(paragraphs)


def _is_heading(paragraph: str) -> bool:
    short = len(paragraph) < 120 and "\n" not in paragraph
    return paragraph.endswith(":") or (
        short and (paragraph.startswith(("#", "Title:")) or paragraph[-1] not in '.!?"”')
    )


def _is_remark(paragraph: str) -> bool:
    return bool(re.match(r"(?i)\W*(i hope|hope (this|you)|let me know|would you like|note\b|this passage)", paragraph))


def _paragraphs(text: str) -> list[str]:
    text = re.sub(r"(?m)^[ \t]*(?:```.*|[-*_]{3,})[ \t]*$", "", text.replace("\r\n", "\n")).strip()
    parts = re.split(r"\n[ \t]*\n", text) if re.search(r"\n[ \t]*\n", text) else text.split("\n")
    return [part.strip() for part in parts if _words(part)]


def _ends_with(paragraph: str, sentence: str) -> bool:
    wanted = _words(sentence)
    return _words(paragraph)[-len(wanted) :] == wanted


def _words(text: str) -> list[str]:
    """Case, quotation marks and other punctuation do not count."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold())
