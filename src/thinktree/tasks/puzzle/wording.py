"""Tells from a question's wording whether it needs search: it sets rules, and asks for something that obeys them."""

import re

from thinktree.tasks import questions

LONGEST = 6_000  # characters. A program has to copy the problem's data

# Words that state a rule: some seldom stand outside a puzzle, and others also in a complaint or a request for advice.
_SURE_RULE = re.compile(
    r"\b(?:no two|exactly (?:one|once|two)|at most once|such that|so that (?:each|every|no)|clues|always (?:lie|tell)s?"
    r"|(?:each|every) [\w ]{1,30} once|(?:legal|valid|allowed|possible) moves?|move types|(?:may|can) only (?:move|be)"
    r"|(?:not|never|cannot|can't) (?:be |sit |stand )?(?:next to|adjacent|beside|together|share|overlap)"
    r"|(?:unique|distinct|different) digits?|puzzle)\b",
    re.IGNORECASE,
)
_RULE = re.compile(
    r"(?<!\bI )(?<!\bwe )\b(?:must|may (?:only|not|never)|can(?:not|'t| only| never)|not allowed|only (?:one|if|move)"
    r"|at most|at a time|rules?|constraints?|conditions|unique|distinct|shortest|fewest|blocked)\b",
    re.IGNORECASE,
)
_SEARCH = re.compile(
    r"\b(?:solve|solution|puzzle|find|arrange\w*|assign\w*|schedule|order|sequence|moves|path|route|fill|place|seat\w*"
    r"|colou?ring|mapping|expression|using (?:all|each)|who (?:is|has|owns|sits|lives)|which \w+ (?:should|gets?)"
    r"|how (?:can|do) (?:I|you|we|they|he|she))\b",
    re.IGNORECASE,
)
_AMOUNT = re.compile(
    r"\bhow (?:many|much|long|far|old|fast)\b|\b(?:what|find|calculate|compute|determine)\b(?: \w+){0,4}? "
    r"(?:total|sum|cost|price|value|number|amount|average|probability|percent\w*|difference|area|age)\b",
    re.IGNORECASE,
)
_OTHER_WORK = re.compile(
    r"```|\\[a-z]{3}|\$[^$\n]*[=^_<>][^$\n]*\$|\bdef \w+\(|\b(?:sql|regex|regular expression|function|script|program"
    r"|essay|poem|story|e-?mail|paragraph|summar\w+|translat\w+|classif\w+|explain|prove|advice|why)\b",
    re.IGNORECASE,
)
_DATA = re.compile(r"\d|\n.*\n|\b[A-Z]\w*(?:, (?:and )?| and )[A-Z]|\w, (?:an? )?\w+,? and ")


def needs_search(problem: str) -> bool:
    """A question that asks for an amount, for prose or for code does not: other ways do better on those."""
    if len(problem) > LONGEST or _OTHER_WORK.search(problem) or _AMOUNT.search(_request(problem)):
        return False
    if not (_SEARCH.search(problem) and _DATA.search(problem)):
        return False
    sure, other = ({word.lower() for word in rule.findall(problem)} for rule in (_SURE_RULE, _RULE))
    return 2 * len(sure) + len(other) >= 3 or (bool(sure) and not questions.is_open(problem))


def _request(problem: str) -> str:
    """Its questions and its last sentence."""
    sentences = re.split(r"(?<=[.?!])\s+", problem.strip())
    return " ".join([*(each for each in sentences if each.endswith("?")), sentences[-1]])
