"""Puts a block's definitions in the place of a file's own. What the block does not mention stays."""

import re
import textwrap
from collections.abc import Callable, Sequence

from thinktree.core.errors import Illegal
from thinktree.core.text import clip
from thinktree.tasks.edit import elisions, languages
from thinktree.tasks.edit.files import Lines
from thinktree.tasks.edit.fragments import indent, likeness
from thinktree.tasks.edit.languages import Item, walk

MARGIN = 0.1  # of likeness, by which one of several namesakes must lead
ALIKE = 0.6  # likeness from which a statement is taken for a changed copy of another

_DEFINITIONS = ("function", "class")
_DEMONSTRATION = re.compile(
    r"(?:print|console\.|assert|expect\b|puts\b|echo\b|var_dump|if __name__|if \(require\.main|(?:test|it|describe)\()"
)
_TEST = re.compile(r"[Tt]ests?(?:[_A-Z]|$)")
_REMOVAL = re.compile(r"(?i)\b(?:remov|delet|drop|renam|inlin)\w*")
_NEGATION = re.compile(r"(?i)\b(?:not|never|without|keep|kept|stays?|unchanged|omitted|brevity|shown?)\b|n't")
_EXPORT = re.compile(r"(?:export (?:default )?|pub(?:\(\w+\))? )?")
_MODULE = re.compile(r"""from\s+(\S+)|require\((.*)\)|use\s+(.*?)::\{|(import)\s*[("]""")
_IMPORT_WORDS = {"import", "from", "as", "const", "let", "var", "require", "use", "type", "static", "using"}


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
        if function.name not in kept and not _is_said_to_go(function.name, prose):
            raise Illegal(f"it would remove {function.name} from {path}: give that too, or say that it is removed")


def _is_said_to_go(name: str, prose: str) -> bool:
    """Whether the name stands right by a word such as 'removed'."""
    named = rf"`?\b{re.escape(name.rpartition('.')[2])}\b(?:\(\))?`?"
    filler = r"(?:(?:the|unused|old|dead|now|helper|function|method|class|import|constant|is|was|has|been|can|be) )*"
    pattern = rf"{_REMOVAL.pattern} {filler}{named}(?!')|{named} {filler}(?:removed|deleted|dropped|renamed|inlined)"
    clauses = re.split(r"[.;,]\s|\n", prose)
    return bool(name) and any(re.search(pattern, each) and not _NEGATION.search(each) for each in clauses)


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


def _words(lines: Sequence[str]) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(lines)))


def _listed(lines: Lines) -> set[str]:
    """The names in a group of declarations, in a Go struct, or in a list of exports."""
    if re.match(r"(?:const|var|type) \($|type .* (?:struct|interface) \{$", lines[0]):
        return set(re.findall(r"(?m)^\s+(\w+)", "\n".join(lines[1:])))
    return _words(lines) if re.match(r"module\.exports = \{|export \{|__all__ =", lines[0]) else set()


def _types(parameters: str) -> str:
    return "".join(re.sub(r"\w+\s*(?:=[^,)]*)?(?=[,)])", "", parameters).split())


def _squeezed(lines: Sequence[str]) -> str:
    return "".join("".join(lines).split())


class _Splice:
    """Items of the block are called `item`, and those of the file that they replace `twin`."""

    def __init__(self, path: str, old: Lines, new: Lines, prose: str, indented: bool) -> None:
        self.path, self.old, self.new, self.prose, self.indented = path, old, new, prose, indented
        self.top = languages.outline(path, old)
        self.owners = {member: item for item in walk(self.top) for member in item.members}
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
        return bool(items) and not self.indented and (items[0].kind == "import" or items[0].name in names - {""})

    def applied(self, items: Sequence[Item], is_part: bool) -> Lines:
        twins = self._pairs(items, self.top)
        shows_all = all(twin in twins.values() for twin in self.top if twin.name or twin is self.top[0])
        if not shows_all and any(item.kind in _DEFINITIONS for item in items):
            items = [item for item in items if item.kind != "statement" or not self._is_demonstration(item, items)]
            twins = self._pairs(items, self.top)
        missing = [twin for twin in self.top if twin not in twins.values()]
        named = [twin for twin in missing if twin.name and not _is_said_to_go(twin.name, self.prose)]
        has_demonstration = items[-1].end < len(self.new) and any(map(_DEMONSTRATION.match, self.new[items[-1].end :]))
        self.is_whole = not named and not is_part and not has_demonstration and not self._elisions(0, len(self.new))
        self.is_whole &= all(self._covers(item, twin) for item, twin in twins.items())
        starts_alike = _squeezed(self.old[: self.top[0].head]) == "" or items[0].head > 0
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

    # Which item stands for which

    def _pairs(self, items: Sequence[Item], scope: Sequence[Item]) -> dict[Item, Item]:
        pairs = {}
        for item in items:  # copies first, so that a new overload does not take the place of an old one
            same = [twin for twin in self._namesakes(item, scope) if self._heading(item, twin)]
            if len(same) == 1:
                pairs[item] = same[0]
        for item in items:
            free = [twin for twin in self._namesakes(item, scope) if twin not in pairs.values()]
            free = [twin for twin in free if not self._is_an_overload(item, twin, len(free))]
            if item not in pairs and free:
                pairs[item] = self._chosen(item, free)
        return pairs

    def _is_an_overload(self, item: Item, twin: Item, namesakes: int) -> bool:
        """Rather than the twin with other parameters."""
        if languages.language(self.path) not in ("java", "c_sharp", "cpp"):
            return False
        if _types(item.parameters) == _types(twin.parameters):
            return False
        text = self.new[item.head : item.end]
        calls_it = "".join(text).count(f"{item.name}(") > "".join(self.old[twin.head : twin.end]).count(f"{item.name}(")
        is_unlike = likeness(self.old[twin.head : twin.end], text) < ALIKE
        return namesakes > 1 or calls_it or is_unlike or "overload" in self.prose

    def _heading(self, item: Item, twin: Item) -> bool:
        """Whether they begin alike."""
        alike = _squeezed(self.new[item.head : item.head + 1]) == _squeezed(self.old[twin.head : twin.head + 1])
        return alike and item.parameters == twin.parameters

    def _namesakes(self, item: Item, scope: Sequence[Item]) -> list[Item]:
        text = self.new[item.head : item.end]
        if item.kind == "import":
            return [twin for twin in scope if twin.kind == "import" and self._imports_alike(item, twin)]
        if not item.name:
            scores = {twin: likeness(self.old[twin.head : twin.end], text) for twin in scope if not twin.name}
            best = max(scores.values(), default=0)
            return [twin for twin in scores if scores[twin] == best >= ALIKE and twin.kind != "import"]

        def fits(twin: Item) -> bool:
            if "impl " in (item.parameters[:5], twin.parameters[:5]) and item.parameters != twin.parameters:
                return False
            return twin.name == item.name and (twin.kind == "prototype") == (item.kind == "prototype")

        near = [twin for twin in scope if fits(twin)]
        if scope is not self.top or (near and not self._is_member(item)):
            return near
        if item.kind == "variable" and not self._is_member(item):
            return near
        inner = [twin for twin in self.owners if fits(twin)]
        if languages.language(self.path) in ("python", "rust") and "self" not in item.parameters and not self.indented:
            inner = [twin for twin in inner if "self" not in twin.parameters]
        return inner or near

    def _is_member(self, item: Item) -> bool:
        has_self = re.match(r"\((?:&?(?:mut )?self|cls)\b", item.parameters)
        return bool(self.indented or has_self or languages.language(self.path) in ("java", "c_sharp", "ruby"))

    def _imports_alike(self, item: Item, twin: Item) -> bool:
        new, old = self.new[item.head : item.end], self.old[twin.head : twin.end]
        if _squeezed(new) == _squeezed(old):
            return True
        modules = [_MODULE.search(" ".join(lines)) for lines in (new, old)]
        if not (modules[0] and modules[1] and modules[0].groups() == modules[1].groups()):
            return False
        given = [_words([re.sub(r"from\s+\S+|require\(.*\)|.*::\{", "", " ".join(lines))]) for lines in (new, old)]
        return bool((given[0] & given[1]) - _IMPORT_WORDS)

    def _chosen(self, item: Item, twins: list[Item]) -> Item:
        """One of several overloads, or of methods of one name in several classes."""
        above = _squeezed(self.new[item.start : item.head])
        said = _words([self.prose, *self.new[item.start : item.head]])
        tests: list[Callable[[Item], object]] = [
            lambda twin: twin.parameters == item.parameters,
            lambda twin: above and above == _squeezed(self.old[twin.start : twin.head]),
            lambda twin: {each.name for each in twin.members} & {each.name for each in item.members},
            lambda twin: twin in self.owners and self.owners[twin].name in said,
        ]
        for test in tests:
            twins = [twin for twin in twins if test(twin)] or twins
        if len(twins) == 1 or not item.name:
            return twins[0]
        text = self.new[item.head : item.end]
        scores = sorted((likeness(self.old[twin.head : twin.end], text), twin) for twin in twins)
        if scores[-1][0] - scores[-2][0] < MARGIN:
            raise Illegal(f"{self.path} has several of {item.name}: keep its parameters, and give its class around it")
        return scores[-1][1]

    def _covers(self, item: Item, twin: Item) -> bool:
        """Whether the item has all the members of its twin."""
        if twin.kind == "function":  # one that ends with some of its inner functions shows only those
            own, known = ({member.name for member in each.members} for each in (item, twin))
            return not (own & known and known - own and item.members[-1].end >= item.end - 1)
        if twin.kind != "class":
            lost = _listed(self.old[twin.head : twin.end]) - _words(self._text(item))
            return all(_is_said_to_go(name, self.prose) for name in lost)
        pairs = self._pairs(item.members, twin.members)
        lacking = [member for member in twin.members if member not in pairs.values()]
        lacking = [member for member in lacking if self.old[member.head].strip() != "pass"]
        if any(not _is_said_to_go(member.name, self.prose) for member in lacking):
            return False
        return all(self._covers(*pair) for pair in pairs.items())

    def _elisions(self, start: int, end: int) -> list[int]:
        """Outside the functions, where a comment in such words may be a true one."""
        inside = {at for function in languages.functions(self.path, self.new) for at in range(*function[1:])[1:]}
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
        return statements if old and new and (begin_alike or (likeness(old, new) > 0.35 and not is_entry)) else []

    def _goes(self, twin: Item, items: Sequence[Item], twins: dict[Item, Item]) -> bool:
        """Whether something that the block lacks is meant to go."""
        if twin.kind != "import":
            rest = (*self.old[: twin.start], *self.old[twin.end :])
            return _is_said_to_go(twin.name, self.prose) and twin.name not in _words(
                self.new if self.is_whole else rest
            )
        imports = [line for item in items if item.kind == "import" for line in self.new[item.head : item.end]]
        if not self.is_whole or self.old[twin.head].startswith(("package", "<?")):
            return False
        used = self._used_names(twin, self.new)
        if used:
            return used <= _words(imports) and bool(_MODULE.search(" ".join(self.old[twin.head : twin.end])))
        kept = [line for each in self.top if each.kind == "statement" for line in self.old[each.head : each.end]]
        if self._used_names(twin, kept):
            return False
        was_used = self._used_names(twin, self.old[twin.end :])
        return bool(was_used) or any(each.kind == "import" for each in twins.values())

    def _used_names(self, twin: Item, lines: Sequence[str]) -> set[str]:
        """Of those that an import gives."""
        text = " ".join(self.old[twin.head : twin.end])
        return (_words([re.sub(r"from\s+\S+", "", text)]) - _IMPORT_WORDS) & _words(lines)

    def _remove(self, twin: Item) -> None:
        end = twin.end
        while end < len(self.old) and not self.old[end].strip() and not "".join(self.old[twin.start - 1 : twin.start]):
            end += 1
        self.replaced[twin.start, end] = ()

    # What comes

    def _merge(self, items: Sequence[Item], scope: Sequence[Item], owner: Item | None) -> None:
        items = [item for item in items if not self._is_filler(item)]
        twins = self._pairs(items, scope)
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
        if item.name and item.name in _words([*others, *self.old]):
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
            opening, closing = _squeezed([*new[: hidden[0]], before]), _squeezed([after, *new[hidden[-1] + 1 :]])
            if len(hidden) == 1 and _squeezed(old).startswith(opening) and _squeezed(old).endswith(closing):
                return  # it shows nothing that differs
            raise elisions.refusal(new[hidden[0]])
        if not self._covers(item, twin):
            raise Illegal(f"it would remove part of {twin.name or self.path}: give all of that")
        if old[-1].endswith(",") and not new[-1].endswith(","):
            new = (*new[:-1], new[-1] + ",")
        self._write(item, twin, new, twin.end)

    def _replace_class(self, item: Item, twin: Item) -> None:
        scope = [m for each in walk(self.top) if each[:2] == twin[:2] and each[5] == twin[5] for m in each.members]
        is_shared = self.owners.get(twin) and any(self.owners[each] != twin for each in scope)
        self._merge(item.members, twin.members if is_shared else scope, twin)
        for member in twin.members:
            if _is_said_to_go(member.name, self.prose) and member.name not in _words(self._text(item)):
                self._remove(member)
        heading = self.new[item.head : item.head + 1]
        shortened = _words(heading) <= _words(self.old[twin.head : twin.head + 1])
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
        if any(_is_said_to_go(word, self.prose.replace("@", "")) for word in _words(old_decorators)):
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
        if scope is self.top and not self._is_member(item):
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
        dropped = _words(old) - _words(new)
        if _words(new) <= _words(old):
            return
        if not dropped & _words(self.old[twin.end :]):
            self.replaced[twin.head, twin.end] = new
        elif languages.language(self.path) == "python":
            self.inserted.setdefault(twin.end, []).extend(new)
        else:
            raise Illegal(f"its import leaves out {', '.join(sorted(dropped))}, which {self.path} needs")

    def _import(self, item: Item, items: Sequence[Item], scope: Sequence[Item]) -> None:
        lines = self.new[item.head : item.end]
        own_name = self.path.rpartition("/")[2].partition(".")[0]
        defined = {twin.name for twin in self.top if twin.name}
        if own_name in _words(lines) and defined & _words(lines):
            return  # an example imports the file itself
        code = [line for each in items if each.kind != "import" for line in self._text(each)]
        if languages.language(self.path) == "python" and not (_words(lines) - _IMPORT_WORDS) & _words(
            [*code, *self.old]
        ):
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
