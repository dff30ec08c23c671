"""The prompts that ask for a repair at the places that `locate` suspects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from thinktree.core.prompts import Prompt
from thinktree.core.text import clip, well_formed
from thinktree.core.tree import Node
from thinktree.improving.edits.replies import PART
from thinktree.improving.locate.locator import Case, Locator
from thinktree.improving.locate.missing import Missing
from thinktree.improving.locate.ranking import Suspect
from thinktree.improving.measure import progress
from thinktree.improving.prompts import quoting
from thinktree.improving.prompts.base import (
    ENDS,
    PATCH_TOKENS,
    REPLACE,
    Prompts,
    block,
    closing,
    opening,
    refusals,
    text_of,
)
from thinktree.improving.prompts.quoting import OVERHEAD, size
from thinktree.improving.source import languages
from thinktree.improving.source.files import Lines

LARGE, SMALL = 19_000, 7_000  # characters of a prompt, at most
CHARACTERS_A_TOKEN = 1.5  # of the context. Code has about twice as many, which leaves room for the reply
MOST_SUSPECTS = 12  # in a large model's prompt
PAGE, PAGE_SUSPECTS = 2_400, 3  # characters and suspects that a small model reads together
FAINT = 0.05  # of the weight of a page's first suspect. One with less would only distract from it
LOOKUPS = 4  # that a prompt answers

_LOOKUP = re.compile(r"(?m)^[ `*-]*(READ|FIND):? +`?([^`\n]+?)[ `*]*$")
_OFFER = (
    "If you must see more first, reply only with lines such as these, and you will be answered:\n"
    "READ path/to/file:10-80\nREAD name_of_a_definition\nFIND some text"
)

Lookup = tuple[str, str]  # READ or FIND, and what


def lookups(reply: str) -> list[Lookup]:
    """What a reply asks to see, if it is no edit."""
    is_an_edit = re.search(r"(?m)^(?:<{5,}|@@ )", reply) or "```" in re.sub(r"```\w*\s*```", "", _LOOKUP.sub("", reply))
    return [] if is_an_edit else _LOOKUP.findall(reply)[:LOOKUPS]


@dataclass
class RepairPrompts(Prompts):
    locator: Locator
    asked: list[Lookup] = field(default_factory=list)  # by the model so far, the latest last
    _blamed: set[Node] = field(default_factory=set)

    @property
    def room(self) -> int:
        usual = SMALL if self.small else LARGE
        return min(usual, int(self.context * CHARACTERS_A_TOKEN)) if self.context else usual

    def edit(self, node: Node, turn: int = 0, others: Sequence[Node] = (), may_ask: bool = False) -> Prompt:
        case = self.locator.case(node)
        if self.small:
            return self.rewrite(node, self.next_suspect(node, "edit"))
        request = "Find the bug, and fix it."
        if case.missing:
            request = f"{_write(case.missing)} If the tests fail for another reason, fix that."
        ending = [*self._tries(node, others), *refusals(node), f"{request} First say briefly what is wrong. {REPLACE}"]
        self._blame(case, node)
        return self._long(node, "edit", case.ranked("edit"), [*ending, *[_OFFER] * may_ask])

    def _outcome(self, node: Node) -> str:
        """A model that is told that a step forward failed would undo it."""
        gain = progress.gain(self._output(node))
        return f"It helped: from {gain}." if gain else super()._outcome(node)

    def _blame(self, case: Case, node: Node) -> None:
        """A model that chooses the place itself has spent a turn on each that it changed in vain."""
        for child in node.children:
            if child.check and child not in self._blamed:
                self._blamed.add(child)
                for part in case.changed_in(child.state):
                    case.turns["edit", part] += 1

    def next_suspect(self, node: Node, proposer: str) -> Suspect | None:
        """The one whose turn it is. None is the turn of what the tests seem to miss, which is every other."""
        case = self.locator.case(node)
        case.turns[proposer, None] += 1
        if not case.suspects or (case.missing and case.missing.certain and case.turns[proposer, None] % 2):
            return None
        suspect = case.ranked(proposer)[0]
        case.turns[proposer, suspect.part] += 1
        return suspect

    def rewrite(self, node: Node, suspect: Suspect | None) -> Prompt:
        """Asks for a suspect whole, or with none for what is missing."""
        case = self.locator.case(node)
        if not suspect:
            return self._adding(node, case.missing or Missing(next(iter(case.sources), "a new file")))
        path, _, _, name = suspect.part
        own = suspect.part.of(case.sources)
        form = f"Reply with the line '{PART} {path}:' and one code block of what changes, each function whole."
        if self.small:
            begun = _beginning(suspect, case.sources[path])
            prefill = f"{PART} {path}:\n{opening(path, own)}{begun}"
            limit = (size(own) - len(begun) * self.continues) // 3 + 150
            return Prompt(self.short(node, suspect), limit, prefill=prefill, prefill_stop=ENDS, instead=form)
        subject = f"`{name}`" if name else "the first of these"
        request = f"The bug may be in {subject}. Write it afresh, and keep all that it promises. {form}"
        ranked = [suspect, *(each for each in case.suspects if each is not suspect)]
        return self._long(node, "rewrite", ranked[:4], [*refusals(node), request], size(own) // 2 + 2048)

    def short(self, node: Node, suspect: Suspect) -> str:
        """For a small model. The text is the same for every try at a few suspects, so that it is read once."""
        case = self.locator.case(node)
        page = self._page(case, suspect)
        quoted = [quoting.suspect(case, each, self.view_room) for each in page]
        called = quoting.signatures(case, page[:1], self.locator.ranker, self.room // 20, but=page)
        failure = quoting.failures(case, case.tests_of(page[0].part)[:1], self.room // 5)
        request = "The test is right. Fix the bug with a small change."
        return _joined([self._goal(), failure, *quoted, called, request])

    def replacing_line(self, node: Node, suspect: Suspect, line: int) -> Prompt:
        """For a small model. Its reply is only the lines to put in the place of one."""
        path, lines = suspect.part.path, node.state[suspect.part.path]
        where = f"`{suspect.part.name}`" if suspect.part.name else path
        quoted, fence = block(path, [lines[line]]), opening(path, lines)
        return Prompt(
            self.short(node, suspect),
            PATCH_TOKENS,
            so_far=f"In {where}, replace this line:\n{quoted}\nwith:\n{fence}",
            prefill_stop=(closing(fence),),
            instead=f"Reply with one code block of the lines to put in the place of this one in {where}:\n{quoted}",
        )

    def copying(self, node: Node, suspect: Suspect) -> Prompt:
        """The model is to write a suspect out again, fixed. The reply has got as far as its body."""
        part, lines = suspect.part, node.state[suspect.part.path]
        head = lines[part.start : quoting.body_of(suspect, lines)]
        signature = takewhile(lambda line: not line.lstrip().startswith(('"""', "'''")), head)
        fence = opening(part.path, lines)
        so_far = f"Here is the fixed code:\n{fence}{text_of([*signature])}"
        return Prompt(self.short(node, suspect), PATCH_TOKENS, so_far=so_far, prefill_stop=(closing(fence),))

    @property
    def view_room(self) -> int:
        """Characters of one suspect."""
        return self.room * 3 // 5 if self.small else self.room // 3

    def _page(self, case: Case, suspect: Suspect) -> list[Suspect]:
        page: list[Suspect] = []
        for each in case.suspects:
            taken = sum(size(other.part.of(case.sources)) + OVERHEAD for other in (*page, each))
            is_full = len(page) == PAGE_SUSPECTS or taken > min(PAGE, self.view_room)
            if page and (is_full or each.weight < FAINT * page[0].weight):
                if suspect in page:
                    break
                page = []
            page.append(each)
        return page

    def _goal(self) -> str:
        return self._aim() if self.goal else ""

    def _long(
        self, node: Node, proposer: str, ranked: Sequence[Suspect], ending: Sequence[str], limit: int = 2048
    ) -> Prompt:
        """For a capable model. What was tried gives way first, and the suspects take the room that is left."""
        case, ending = self.locator.case(node), list(ending)
        while size(ending) > self.room // 4 and ending[0].startswith("Tried before"):
            ending.pop(0)
        beginning = [f"{self._aim()} Now it fails.", quoting.failures(case, case.tests, self.room // 4)]
        beginning += [self._home(case, case.missing, self.room // 5)] if case.missing else []
        answers = self._answers(case)
        room = self.room - size([*beginning, *answers, *ending]) - OVERHEAD
        code = self._all_files(case, ranked, room) or self._suspects(case, proposer, ranked, room)
        return Prompt(_joined([*beginning, *code, *answers, *ending]), min(limit, (self.context or 10**6) // 3))

    def _all_files(self, case: Case, ranked: Sequence[Suspect], room: int) -> list[str]:
        """Nothing, unless they fit."""
        paths = [path for path in case.version if path in case.library.open_files]
        paths = list(dict.fromkeys([*(each.part.path for each in ranked), *paths]))
        named = [each for each in ranked[:3] if each.part.name and len(case.suspects) > 1]
        hints = [
            " ".join([f"- `{each.part.name}` in {each.part.path}.", *quoting.marks(each, case.sources[each.part.path])])
            for each in named
        ]
        if sum(size(case.version[path]) + OVERHEAD for path in paths) + size(hints) > room:
            return []
        files = [f"{path}:\n{block(path, case.version[path])}" for path in paths]
        return [*files, "\n".join(["The likeliest places:", *hints]) if hints else ""]

    def _suspects(self, case: Case, proposer: str, ranked: Sequence[Suspect], room: int) -> list[str]:
        """Each that `edit` shows loses some standing, so that the next prompt comes to others."""
        for_signatures = room // 10
        imports = quoting.imports(case, ranked[0].part.path, room // 20) if ranked else ""
        room -= for_signatures + len(imports) + OVERHEAD
        quoted, shown = ["The likeliest places come first."], []
        for suspect in ranked[:MOST_SUSPECTS]:
            text = quoting.suspect(case, suspect, min(self.view_room, room - 3 * OVERHEAD))
            if text and len(text) < room:
                room -= len(text) + 2
                quoted.append(text)
                shown.append(suspect)
                case.turns[proposer, suspect.part] += 0.5 if proposer == "edit" else 0
        return [*quoted, imports, quoting.signatures(case, shown, self.locator.ranker, for_signatures, but=shown)]

    def _answers(self, case: Case) -> list[str]:
        library, latest = case.library, list(dict.fromkeys(reversed(self.asked)))[:LOOKUPS]
        answers = []
        for verb, wanted in reversed(latest):
            room = self.room * 2 // 5 // len(latest) - OVERHEAD
            if verb == "FIND":
                hits = library.search(wanted)[:room]
                found = [block("", [hits])] if hits else []
            else:
                spans = library.find(wanted)[:2]
                found = [self._beginning_of(case, path, span, room // len(spans) - OVERHEAD) for path, span in spans]
            answers.append(
                "\n".join([f"You asked: {verb} {clip(wanted, 80)}", *(found or ["Nothing that you may see."])])
            )
        return answers

    def _beginning_of(self, case: Case, path: str, span: range, room: int) -> str:
        lines = case.library.files[path]
        end = span.start
        while end < span.stop and len(lines[end]) < room:
            room -= len(lines[end]) + 1
            end += 1
        return quoting.excerpt(path, lines, range(span.start, end))

    def _home(self, case: Case, missing: Missing, room: int) -> str:
        """The file in which something missing belongs: from the top, or from its class."""
        lines = case.sources.get(missing.path)
        if not lines:
            return f"{missing.path} is empty, or does not exist yet."
        items = languages.walk(languages.outline(missing.path, lines))
        starts = [item.start for item in items if missing.owner and item.name == missing.owner and size(lines) > room]
        return self._beginning_of(case, missing.path, range(min(starts, default=0), len(lines)), room)

    def _adding(self, node: Node, missing: Missing) -> Prompt:
        if not self.small:
            return self.edit(node)
        case, path = self.locator.case(node), missing.path
        tests = quoting.failures(case, case.tests, self.room // 2)
        text = _joined([self._goal(), tests, self._home(case, missing, self.room // 3), _write(missing)])
        lines = case.sources.get(path, ())
        fence = opening(path, lines)
        if not lines:
            form = f"Reply with the file's path, and one code block with all of {path}."
            return Prompt(text, 600, prefill=f"{path}:\n{fence}", prefill_stop=(f"\n{closing(fence)}",), instead=form)
        inside = f"class {missing.owner}:\n" if missing.owner and path.endswith(".py") else ""
        form = f"Reply with the line '{PART} {path}:' and one code block of what is new."
        return Prompt(text, 400, prefill=f"{PART} {path}:\n{fence}{inside}", prefill_stop=ENDS, instead=form)


def _beginning(suspect: Suspect, lines: Lines) -> str:
    """What a reply starts with: the suspect as far as its name, or to the end of a docstring too long to copy."""
    part, body = suspect.part, quoting.body_of(suspect, lines)
    if body - part.start > 5:
        return text_of(lines[part.start : body])
    name = re.escape(part.name.rpartition(".")[2])
    begun = re.match(rf"(?s).*?\b{name}(?= ?[(<=:])", text_of(lines[part.start : part.end])) if name else None
    return begun[0] if begun else ""


def _write(missing: Missing) -> str:
    if not missing.name:
        return f"Write {missing.path}, which the tests need."
    where = f"`{missing.owner}` in {missing.path}" if missing.owner else missing.path
    unless = "" if missing.certain else ", unless its use is the mistake"
    return f"`{missing.name}` is missing. Add it to {where}{unless}."


def _joined(parts: Sequence[str]) -> str:
    return well_formed("\n\n".join(filter(None, parts)))
