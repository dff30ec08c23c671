"""Which definition of a block stands for which of a file. The first is called `item`, and the second its `twin`."""

import re
from collections.abc import Callable, Sequence

from thinktree.core.errors import Illegal
from thinktree.improving.edits.fragments import likeness
from thinktree.improving.source import languages
from thinktree.improving.source.files import Lines
from thinktree.improving.source.languages import Item, walk

MARGIN = 0.1  # of likeness, by which one of several namesakes must lead
ALIKE = 0.6  # likeness from which a statement is taken for a changed copy of another
NEAR_COPY = 0.7  # likeness that the leader must have

_REMOVAL = re.compile(r"(?i)\b(?:remov|delet|drop|renam|inlin)\w*")
_NEGATION = re.compile(r"(?i)\b(?:not|never|without|keep|kept|stays?|unchanged|omitted|brevity|shown?)\b|n't")
MODULE = re.compile(r"""from\s+(\S+)|require\((.*)\)|use\s+(.*?)::\{|(import)\s*[("]""")
IMPORT_WORDS = {"import", "from", "as", "const", "let", "var", "require", "use", "type", "static", "using"}


def is_said_to_go(name: str, prose: str) -> bool:
    """Whether the name stands right by a word such as 'removed'."""
    named = rf"`?\b{re.escape(name.rpartition('.')[2])}\b(?:\(\))?`?"
    filler = r"(?:(?:the|unused|old|dead|now|helper|function|method|class|import|constant|is|was|has|been|can|be) )*"
    pattern = rf"{_REMOVAL.pattern} {filler}{named}(?!')|{named} {filler}(?:removed|deleted|dropped|renamed|inlined)"
    clauses = re.split(r"[.;,]\s|\n", prose)
    return bool(name) and any(re.search(pattern, each) and not _NEGATION.search(each) for each in clauses)


def words(lines: Sequence[str]) -> set[str]:
    return set(re.findall(r"\w+", "\n".join(lines)))


def _listed(lines: Lines) -> set[str]:
    """The names in a group of declarations, in a Go struct, or in a list of exports."""
    if re.match(r"(?:const|var|type) \($|type .* (?:struct|interface) \{$", lines[0]):
        return set(re.findall(r"(?m)^\s+(\w+)", "\n".join(lines[1:])))
    return words(lines) if re.match(r"module\.exports = \{|export \{|__all__ =", lines[0]) else set()


def _types(parameters: str) -> str:
    return "".join(re.sub(r"\w+\s*(?:=[^,)]*)?(?=[,)])", "", parameters).split())


def squeezed(lines: Sequence[str]) -> str:
    return "".join("".join(lines).split())


class Pairing:
    def __init__(self, path: str, old: Lines, new: Lines, prose: str, indented: bool) -> None:
        self.path, self.old, self.new, self.prose, self.indented = path, old, new, prose, indented
        self.top = languages.outline(path, old)
        self.owners = {member: item for item in walk(self.top) for member in item.members}

    def pairs(self, items: Sequence[Item], scope: Sequence[Item]) -> dict[Item, Item]:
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
        alike = squeezed(self.new[item.head : item.head + 1]) == squeezed(self.old[twin.head : twin.head + 1])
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
        if scope is not self.top or (near and not self.is_member(item)):
            return near
        if item.kind == "variable" and not self.is_member(item):
            return near
        inner = [twin for twin in self.owners if fits(twin)]
        if languages.language(self.path) in ("python", "rust") and "self" not in item.parameters and not self.indented:
            inner = [twin for twin in inner if "self" not in twin.parameters]
        return inner or near

    def is_member(self, item: Item) -> bool:
        has_self = re.match(r"\((?:&?(?:mut )?self|cls)\b", item.parameters)
        return bool(self.indented or has_self or languages.language(self.path) in ("java", "c_sharp", "ruby"))

    def _imports_alike(self, item: Item, twin: Item) -> bool:
        new, old = self.new[item.head : item.end], self.old[twin.head : twin.end]
        if squeezed(new) == squeezed(old):
            return True
        modules = [MODULE.search(" ".join(lines)) for lines in (new, old)]
        if not (modules[0] and modules[1] and modules[0].groups() == modules[1].groups()):
            return False
        given = [words([re.sub(r"from\s+\S+|require\(.*\)|.*::\{", "", " ".join(lines))]) for lines in (new, old)]
        return bool((given[0] & given[1]) - IMPORT_WORDS)

    def _chosen(self, item: Item, twins: list[Item]) -> Item:
        """One of several overloads, or of methods of one name in several classes."""
        above = squeezed(self.new[item.start : item.head])
        said = words([self.prose, *self.new[item.start : item.head]])
        tests: list[Callable[[Item], object]] = [
            lambda twin: twin.parameters == item.parameters,
            lambda twin: above and above == squeezed(self.old[twin.start : twin.head]),
            lambda twin: {each.name for each in twin.members} & {each.name for each in item.members},
            lambda twin: twin in self.owners and self.owners[twin].name in said,
        ]
        for test in tests:
            twins = [twin for twin in twins if test(twin)] or twins
        if len(twins) == 1 or not item.name:
            return twins[0]
        text = self.new[item.head : item.end]
        scores = sorted((likeness(self.old[twin.head : twin.end], text), twin) for twin in twins)
        if scores[-1][0] < max(scores[-2][0] + MARGIN, NEAR_COPY):
            raise Illegal(f"{self.path} has several of {item.name}: keep its parameters, and give its class around it")
        return scores[-1][1]

    def covers(self, item: Item, twin: Item) -> bool:
        """Whether the item has all the members of its twin."""
        if twin.kind == "function":  # one that ends with some of its inner functions shows only those
            own, known = ({member.name for member in each.members} for each in (item, twin))
            return not (own & known and known - own and item.members[-1].end >= item.end - 1)
        if twin.kind != "class":
            lost = _listed(self.old[twin.head : twin.end]) - words(self.new[item.head : item.end])
            return all(is_said_to_go(name, self.prose) for name in lost)
        pairs = self.pairs(item.members, twin.members)
        lacking = [member for member in twin.members if member not in pairs.values()]
        lacking = [member for member in lacking if self.old[member.head].strip() != "pass"]
        if any(not is_said_to_go(member.name, self.prose) for member in lacking):
            return False
        return all(self.covers(*pair) for pair in pairs.items())
