"""Puts a block's definitions in the place of a file's own. What the block does not mention stays."""

import re
import textwrap
from collections.abc import Sequence

from thinktree.core.errors import Illegal
from thinktree.core.text import clip
from thinktree.improving.edits import elisions
from thinktree.improving.edits.fragments import indent, likeness
from thinktree.improving.edits.pairing import IMPORT_WORDS, MODULE, Pairing, is_said_to_go, squeezed, words
from thinktree.improving.source import languages
from thinktree.improving.source.files import Lines
from thinktree.improving.source.languages import Item, walk

_DEFINITIONS = ("function", "class")
_DEMONSTRATION = re.compile(
    r"(?:print|console\.|assert|expect\b|puts\b|echo\b|var_dump|if __name__|if \(require\.main|(?:test|it|describe)\()"
)
_TEST = re.compile(r"[Tt]ests?(?:[_A-Z]|$)")
_EXPORT = re.compile(r"(?:export (?:default )?|pub(?:\(\w+\))? )?")


def spliced(path: str, old: Lines, block: Lines, prose: str, is_part: bool) -> Lines | None:
    """None if the block is a few lines from the inside of something. The prose is what the reply says around it."""
    new = _without_bare_dots(path, old, _dedented(block))
    items, are_members = _read(path, new)
    if not items and languages.is_well_formed(path, old):
        return None
    items = items or languages.outline(path, new)
    splice = _Splice(path, old, new, prose, are_members or bool(indent(next(filter(str.strip, block), ""))))
    if not splice.has_a_place(items):
        return None
    lines = splice.applied(items, is_part)
    check_nothing_is_lost(path, old, lines, prose)
    return lines


def check_nothing_is_lost(path: str, old: Lines, new: Lines, prose: str) -> None:
    kept = {function.name for function in languages.functions(path, new)}
    for function in languages.functions(path, old) if languages.parses(path, new) else ():
        if function.name not in kept and not is_said_to_go(function.name, prose):
            raise Illegal(f"it would remove {function.name} from {path}: give that too, or say that it is removed")


def _dedented(lines: Lines) -> Lines:
    """By the first line's indent. Lines of a string that have less stay as they are."""
    margin = indent(next(filter(str.strip, lines), ""))
    return tuple(line.removeprefix(margin) for line in lines)


def _without_bare_dots(path: str, old: Lines, new: Lines) -> Lines:
    """Elisions become comments, so that the block can be parsed."""
    mark = "#" if languages.language(path) in ("python", "ruby") else "//"
    known = {line.strip() for line in old}
    lines = []
    for line in new:
        is_code = mark == "#" and line.strip().startswith("...") and indent(line)
        if line.strip() in known or is_code:
            lines.append(line)
        elif elisions.is_elision(line) and not line.lstrip().startswith((mark, "/*", "{/*", "pass", '"""', "*")):
            lines.append(f"{indent(line)}{mark} {line.strip()}" if line.strip()[0] in ".…⋮#/[(<" else line)
        else:
            lines.append(line if mark == "#" else re.sub(r"\{\s*(?:\.\.\.|…)\s*\}", "{ /* ... */ }", line))
    return tuple(lines)


def _read(path: str, lines: Lines) -> tuple[tuple[Item, ...], bool]:
    """A block's items, and whether they are members that make sense only inside a class or an object."""
    if languages.is_well_formed(path, lines):
        return languages.outline(path, lines), False
    for opening in ("class X {", "x = {"):
        wrapped = (f"{opening} {lines[0]}", *lines[1:], "};")
        if languages.is_well_formed(path, wrapped):
            members = languages.outline(path, wrapped)[0].members
            if any(member.kind == "function" and member.name not in ("if", "while", "switch") for member in members):
                return members, True
    return (), False


class _Splice(Pairing):
    def __init__(self, path: str, old: Lines, new: Lines, prose: str, indented: bool) -> None:
        super().__init__(path, old, new, prose, indented)
        self.replaced: dict[tuple[int, int], Lines] = {}
        self.inserted: dict[int, list[str]] = {}
        self.imported: dict[int, list[str]] = {}
        self.is_whole = False

    def has_a_place(self, items: Sequence[Item]) -> bool:
        if any(item.kind in _DEFINITIONS and item.name for item in walk(items)):
            return True
        names = {twin.name for twin in walk(self.top) if twin.name}
        if items and all(item.kind == "variable" and item.name in names for item in items):
            return True
        return bool(items) and not self.indented and (items[0].kind == "import" or items[0].name in names)

    def applied(self, items: Sequence[Item], is_part: bool) -> Lines:
        twins = self.pairs(items, self.top)
        shows_all = all(twin in twins.values() for twin in self.top if twin.name or twin is self.top[0])
        if not shows_all and any(item.kind in _DEFINITIONS for item in items):
            items = [item for item in items if item.kind != "statement" or not self._is_demonstration(item, items)]
            twins = self.pairs(items, self.top)
        missing = [twin for twin in self.top if twin not in twins.values()]
        named = [twin for twin in missing if twin.name and not is_said_to_go(twin.name, self.prose)]
        has_demonstration = items[-1].end < len(self.new) and any(map(_DEMONSTRATION.match, self.new[items[-1].end :]))
        self.is_whole = not named and not is_part and not has_demonstration and not self._elisions(0, len(self.new))
        self.is_whole &= all(self.covers(item, twin) for item, twin in twins.items())
        self.is_whole &= not self._forgets_decorators(items[0], twins.get(items[0]))
        starts_alike = squeezed(self.old[: self.top[0].head]) == "" or items[0].head > 0
        rewritten = self._rewritten(missing, [item for item in items if item not in twins]) if self.is_whole else []
        gone = [twin for twin in missing if twin in rewritten or self._goes(twin, items, twins)]
        if self.is_whole and gone == missing and starts_alike and not self.indented:
            if hidden := elisions.hiding(self.old, self.new, by_place=True):
                self.is_whole = False
            if not hidden:
                return self.new
        if rewritten:
            raise Illegal(f"it gives only some of the statements of {self.path}: give all, or search and replace")
        self._merge(items, self.top, None)
        for twin in gone:
            self._remove(twin)
        lines = self._result()
        if lines == self.old and self.is_whole:  # to leave these out is then all that it can have meant
            for twin in missing:
                is_enclosed = self.top[0] in twins.values() and twin.end <= max(t.start for t in twins.values())
                if not self._used_names(twin, self.new) if twin.kind == "import" else is_enclosed:
                    self._remove(twin)
        return self._result()

    def _forgets_decorators(self, first: Item, twin: Item | None) -> bool:
        """Whether the block opens with a changed definition, without the decorators and imports that stand above it."""
        if not twin or first.kind not in _DEFINITIONS:
            return False
        old, new = _leading(self.old[twin.start : twin.head])[1], _leading(self.new[first.start : first.head])[1]
        return bool(old) and not new and self.old[twin.head : twin.end] != self.new[first.head : first.end]

    def _result(self) -> Lines:
        changes = [(start, end, lines) for (start, end), lines in self.replaced.items()]
        for at in self.imported | self.inserted:
            imports = self.imported.get(at, [])
            gap = [""] if imports and not "".join(self.old[:at]) else []
            changes.append((at, at, (*imports, *gap, *self.inserted.get(at, ()))))
        result: list[str] = []
        at = 0
        for start, end, lines in sorted(changes):
            if start < at:
                raise Illegal(f"its definitions overlap in {self.path}: give each once, on lines of its own")
            result += [*self.old[at:start], *lines]
            at = end
        return (*result, *self.old[at:])

    def _elisions(self, start: int, end: int) -> list[int]:
        """Outside the functions, where a comment in such words may be a true one."""
        inside = {
            at
            for function in languages.functions(self.path, self.new)
            for at in range(function.start + 1, function.end)
        }
        found = [at for at in range(start, end) if at not in inside and self.new[at] not in self.old]
        return [at for at in found if elisions.is_elision(self.new[at])]

    # What goes

    def _rewritten(self, missing: Sequence[Item], added: Sequence[Item]) -> list[Item]:
        """The statements that a whole file lacks, if it has others like them."""
        statements = [twin for twin in missing if twin.kind == "statement"]
        old = [line for twin in statements for line in self.old[twin.head : twin.end]]
        new = [line for item in added if item.kind in ("statement", "variable") for line in self._text(item)]
        begin_alike = old[:1] == new[:1]
        is_entry = any(line.startswith(("if __name__", "if (require.main")) for line in old)
        variables = {twin.name for twin in self.top if twin.kind == "variable"}
        are_akin = likeness(old, new) > 0.35 or variables & words(old) & words(new)
        return statements if old and new and (begin_alike or (are_akin and not is_entry)) else []

    def _goes(self, twin: Item, items: Sequence[Item], twins: dict[Item, Item]) -> bool:
        """Whether something that the block lacks is meant to go."""
        if twin.kind != "import":
            rest = (*self.old[: twin.start], *self.old[twin.end :])
            return is_said_to_go(twin.name, self.prose) and twin.name not in words(self.new if self.is_whole else rest)
        imports = [line for item in items if item.kind == "import" for line in self.new[item.head : item.end]]
        if not self.is_whole or self.old[twin.head].startswith(("package", "<?")):
            return False
        used = self._used_names(twin, self.new)
        if used:
            return used <= words(imports) and bool(MODULE.search(" ".join(self.old[twin.head : twin.end])))
        kept = [line for each in self.top if each.kind == "statement" for line in self.old[each.head : each.end]]
        if self._used_names(twin, kept):
            return False
        was_used = self._used_names(twin, self.old[twin.end :])
        return bool(was_used) or any(each.kind == "import" for each in twins.values())

    def _used_names(self, twin: Item, lines: Sequence[str]) -> set[str]:
        """Of those that an import gives."""
        text = " ".join(self.old[twin.head : twin.end])
        return (words([re.sub(r"from\s+\S+", "", text)]) - IMPORT_WORDS) & words(lines)

    def _remove(self, twin: Item) -> None:
        end = twin.end
        while end < len(self.old) and not self.old[end].strip() and not "".join(self.old[twin.start - 1 : twin.start]):
            end += 1
        self.replaced[twin.start, end] = ()

    # What comes

    def _merge(self, items: Sequence[Item], scope: Sequence[Item], owner: Item | None) -> None:
        items = [item for item in items if not self._is_filler(item)]
        twins = self.pairs(items, scope)
        for at, item in enumerate(items):
            if item in twins:
                self._replace(item, twins[item])
            elif item.kind == "import":
                self._import(item, items, scope)
            elif owner or not self._is_demonstration(item, items):
                before = [twins[each] for each in items[:at] if each in twins]
                after = [twins[each] for each in items[at:] if each in twins and each.kind != "import"]
                self._add(item, before[-1:], after[:1], scope)

    def _is_filler(self, item: Item) -> bool:
        first = self.new[item.head]
        return item.kind == "statement" and (first.strip() in ("pass", ";") or elisions.is_elision(first))

    def _is_demonstration(self, item: Item, items: Sequence[Item]) -> bool:
        """Whether it only shows the change at work."""
        text = "\n".join(self.new[item.head : item.end])
        others = [line for each in items if each != item and each.kind in _DEFINITIONS for line in self._text(each)]
        if item.name and item.name in words([*others, *self.old]):
            return False
        if item.name == "main":
            return bool(others)
        if item.kind in _DEFINITIONS:
            return bool(_TEST.match(item.name)) and not any(_TEST.match(twin.name) for twin in self.top)
        if text.startswith(("export", "module.exports", "pub ")) or item.name.isupper():
            return False
        defined = {twin.name for twin in self.top if twin.kind in _DEFINITIONS}
        calls = set(re.findall(r"(\w+)\(", text))
        is_unused = item.kind == "variable" and item.name.isidentifier()
        is_print = any(_DEMONSTRATION.match(line.strip()) for line in text.split("\n"))
        return bool(is_print or is_unused or calls & defined or text.startswith(('"""', "'''")))

    def _text(self, item: Item) -> Lines:
        return self.new[item.start : item.end]

    def _replace(self, item: Item, twin: Item) -> None:
        old, new = self.old[twin.head : twin.end], self.new[item.head : item.end]
        if item.kind == "import":
            self._replace_import(item, twin)
            return
        is_spread = twin.members and twin.members[0].start > twin.head
        if twin.kind == item.kind == "class" and is_spread and all(each.start > item.head for each in item.members):
            self._replace_class(item, twin)
            return
        if hidden := elisions.hiding(old, new, by_place=True):
            before, after = elisions.around(new[hidden[0]]) or ("", "")
            opening, closing = squeezed([*new[: hidden[0]], before]), squeezed([after, *new[hidden[-1] + 1 :]])
            if len(hidden) == 1 and squeezed(old).startswith(opening) and squeezed(old).endswith(closing):
                return  # it shows nothing that differs
            raise elisions.refusal(new[hidden[0]])
        if not self.covers(item, twin):
            raise Illegal(f"it would remove part of {twin.name or self.path}: give all of that")
        if old[-1].endswith(",") and not new[-1].endswith(","):
            new = (*new[:-1], new[-1] + ",")
        self._write(item, twin, new, twin.end)

    def _replace_class(self, item: Item, twin: Item) -> None:
        siblings = self.owners[twin].members if twin in self.owners else self.top
        parts = [each for each in siblings if (each.name, each.parameters) == (twin.name, twin.parameters)]
        self._merge(item.members, [member for part in parts for member in part.members], twin)  # as of several `impl`
        for member in twin.members:
            if is_said_to_go(member.name, self.prose) and member.name not in words(self._text(item)):
                self._remove(member)
        heading = self.new[item.head : item.head + 1]
        shortened = words(heading) <= words(self.old[twin.head : twin.head + 1])
        if not shortened or item.start < item.head:
            heading = (indent(heading[0]) + self.old[twin.head].lstrip(),) if shortened else heading
            self._write(item, twin, heading, twin.head + 1)

    def _write(self, item: Item, twin: Item, lines: Lines, end: int) -> None:
        """The twin's comment, decorators and `export` stay, unless the item has its own."""
        first = lines[0].lstrip()
        export = _EXPORT.match(self.old[twin.head].lstrip())
        if export and not first.startswith(("export", "pub")):
            lines = (indent(lines[0]) + export[0] + first, *lines[1:])
        old_comment, old_decorators = _leading(self.old[twin.start : twin.head])
        comment, decorators = _leading([line for line in self.new[item.start : item.head] if not _is_note(line)])
        if any(is_said_to_go(word, self.prose.replace("@", "")) for word in words(old_decorators)):
            old_decorators = ()
        self.replaced[twin.start, end] = (
            *(self._moved(comment, item, twin) or old_comment),
            *(self._moved(decorators, item, twin) or old_decorators),
            *self._moved(lines, item, twin),
        )

    def _moved(self, lines: Lines, item: Item, place: Item) -> Lines:
        """With the indent of their new place."""
        own, wanted = indent(self.new[item.head]), indent(self.old[place.head])
        if own == wanted or not lines:
            return lines
        return tuple(textwrap.indent("\n".join(line.removeprefix(own) for line in lines), wanted).split("\n"))

    def _add(self, item: Item, before: list[Item], after: list[Item], scope: Sequence[Item]) -> None:
        """Next to its neighbour in the block, else at the end."""
        neighbour = (after or before or [scope[-1]])[0]
        if neighbour.kind == "import" and item.kind != "variable":
            neighbour = scope[-1]
        if scope is self.top and not self.is_member(item):
            while neighbour in self.owners:
                neighbour = self.owners[neighbour]
        elif scope is self.top and item.kind == "function" and not (before or after):
            classes = [twin for twin in walk(scope) if twin.kind == "class" and twin.members]
            if len(classes) != 1:
                raise Illegal(f"it does not show where in {self.path} {item.name} goes: give its class around it")
            neighbour = classes[0].members[-1]
        text = tuple(line for line in self._text(item) if line in self.new[item.head : item.end] or not _is_note(line))
        if not item.name and any(map(elisions.around, text)):
            raise Illegal(f"it does not show where '{clip(text[0], 60)}' goes")
        lines = self._moved(text, item, neighbour)
        is_wide = languages.language(self.path) == "python" and neighbour not in self.owners
        gap = [""] * (1 + is_wide) if {item.kind, neighbour.kind} & {*_DEFINITIONS} else []
        if not (before or after) and item.kind in _DEFINITIONS and neighbour is self.top[-1]:
            last = [twin for twin in self.top if twin.kind in _DEFINITIONS][-1:]  # above the code that runs them
            neighbour = (last or [neighbour])[0]
        if after:
            self.inserted.setdefault(neighbour.start, []).extend([*lines, *gap])
        else:
            self.inserted.setdefault(neighbour.end, []).extend([*gap, *lines])

    def _replace_import(self, item: Item, twin: Item) -> None:
        """Names that only the old one has stay."""
        old, new = self.old[twin.head : twin.end], self.new[item.head : item.end]
        dropped = words(old) - words(new)
        if words(new) <= words(old):
            return
        if not dropped & words(self.old[twin.end :]):
            self.replaced[twin.head, twin.end] = new
        elif languages.language(self.path) == "python":
            self.inserted.setdefault(twin.end, []).extend(new)
        else:
            raise Illegal(f"its import leaves out {', '.join(sorted(dropped))}, which {self.path} needs")

    def _import(self, item: Item, items: Sequence[Item], scope: Sequence[Item]) -> None:
        lines = self.new[item.head : item.end]
        own_name = self.path.rpartition("/")[2].partition(".")[0]
        defined = {twin.name for twin in self.top if twin.name}
        if own_name in words(lines) and defined & words(lines):
            return  # an example imports the file itself
        code = [line for each in items if each.kind != "import" for line in self._text(each)]
        if languages.language(self.path) == "python" and not (words(lines) - IMPORT_WORDS) & words([*code, *self.old]):
            return
        at = 0
        for twin in scope:
            is_preamble = twin is scope[0] and self.old[twin.head].lstrip().startswith(('"', "'"))
            if twin.kind != "import" and not is_preamble:
                break
            at = twin.end
        at = at or scope[0].start + self.old[scope[0].start].startswith("#!")
        self.imported.setdefault(at, []).extend(self._moved(lines, item, scope[0]))


def _is_note(line: str) -> bool:
    """Whether a comment speaks to the reader of the reply."""
    return elisions.is_elision(line) or bool(re.fullmatch(r"(?i)\W*(?:after|fixed|new|updated)\W*", line))


def _leading(lines: Sequence[str]) -> tuple[Lines, Lines]:
    """The comment above a definition, and its decorators."""
    at = next((at for at, line in enumerate(lines) if line.lstrip().startswith(("@", "#[", "["))), len(lines))
    return tuple(lines[:at]), tuple(lines[at:])
