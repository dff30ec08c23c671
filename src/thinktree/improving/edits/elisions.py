"""Finds where a reply stands for code that it does not show: `...`, `// rest unchanged`."""

import difflib
import re

from thinktree.core.errors import Illegal
from thinktree.core.text import clip
from thinktree.improving.source.files import Lines

_DOTS = r"(?:\. ?\. ?\.+|…|⋮)"
_OPENING = r"(?:#|//|\{?/\*|<!--|--|;|%|\(\*|\"\"\"|''')"
_COMMENT = re.compile(rf"\s*(?:pass\s*)?{_OPENING}(?!include|define|if|endif|else|pragma|\[|!)")
_WORDS = re.compile(
    r"(?i)\b(?:un(?:changed|modified|touched|altered)|omitted|elided|truncated|snip(?:ped)?|brevity|not shown|and so on"
    r"|no (?:other |further )?changes?|as (?:before|above|is|it (?:is|was)|they (?:are|were)|in the original)"
    r"|(?:stays?|remains?|is|are) (?:the same|identical|intact)|(?:go(?:es)?|stays?) here|everything else"
    r"|(?:rest|remainder|existing|remaining|original|previous|other|same|more)\b.{0,24}\b"
    r"(?:code|file|functions?|methods?|class(?:es)?|logic|implementation|body|imports|checks|validation|cases|fields"
    r"|lines|settings|sections?|config\w*|content|prompt|document|text|rules|entries|members))\b"
    r"|^\W*(?:the )?(?:same|rest|etc|ditto)\W*$"
)
_LEADING_DOTS = re.compile(rf"^[\s#/*<!;%(\[{{\"'-]*{_DOTS}(?![\w$(\[{{])")
_ASIDE = re.compile(r"\s*[*_]*[(\[<].*[)\]>][*_]*\s*$")
_INLINE = re.compile(
    rf"\{{\s*{_DOTS}\s*\}}|/\*[^*]*\*/|(?<=:)\s*{_DOTS}\s*(?:#.*)?$|(?<=:)\s*pass\s*#.*"
    rf"|(?<== )[\[{{(](?:[^\[{{(]*,)?\s*{_DOTS}\s*[\]}})]|(?<== ){_DOTS}\s*(?:#.*)?$"
)
_REMOVAL = re.compile(r"(?i)remov|delet|drop|no longer|not needed|no need|unnecessary|nothing")


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def is_elision(line: str, prose: bool = False) -> bool:
    """Whether the whole line reads as one."""
    line = line[:300]
    if _LEADING_DOTS.match(line):
        return True
    if prose and line.startswith("#"):  # a heading
        return bool(re.search(r"(?i)\b(?:unchanged|omitted|rest of)\b", line))
    if is_comment(line) or _ASIDE.match(line) or line.rstrip().endswith(("...", "…")):
        return bool(_WORDS.search(line))
    return bool(re.match(r"(?i)\W*(?:the )?rest of\b", line) and _WORDS.search(line))


def around(line: str, prose: bool = False) -> tuple[str, str] | None:
    """The code before and after an elision in the line, if it has one."""
    if is_elision(line, prose):
        return "", ""
    for found in () if prose else _INLINE.finditer(line[:300]):
        if re.search(_DOTS, found[0]) or _WORDS.search(found[0]):
            return line[: found.start()], line[found.end() :]
    return None


def hiding(old: Lines, new: Lines, prose: bool = False, by_place: bool = False) -> list[int]:
    """The new lines that stand where old code was, and would wipe it out.

    With `by_place`, so does a comment in any words, if it alone has taken the place of code.
    """
    before, after = [line.strip() for line in old], [line.strip() for line in new]
    known = set(before)
    if not any(line not in known and (is_comment(line) or around(line)) for line in after):
        return []
    found = []
    for _, start, end, first, last in difflib.SequenceMatcher(None, before, after).get_opcodes():
        lost = [line for line in before[start:end] if line and not is_comment(line)]
        added = [at for at in range(first, last) if after[at] and after[at] not in known]
        if not lost:
            continue
        found += [at for at in added if around(after[at], prose)]
        said = " ".join(after[first:last])
        only_comments = all(is_comment(line) for line in after[first:last] if line)
        if by_place and only_comments and lost[0] not in said and not _REMOVAL.search(said):
            found += added[:1]
    return sorted(set(found))


def refusal(line: str) -> Illegal:
    return Illegal(f"'{clip(line, 60)}' stands for lines that it does not show: write them out")
