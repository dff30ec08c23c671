"""What kind of answer a question in plain words asks for, as far as its wording tells."""

import functools
import re

from thinktree.core.answers.comparing import options

_VERBS = (
    "write|rewrite|compose|draft|explain|describe|summari[sz]e|compare|contrast|discuss|translate|implement|outline"
    "|suggest|recommend|review|proofread|rephrase|refactor|brainstorm|prove|create|design|generate"
    "|plan (?:the|(?-i:an?)|my|our|out|how|for|this|me|\\d+)|propose|devise|advise|critique|assess|analy[sz]e"
    "|troubleshoot|debug|walk (?:me|us) through|teach me|lay out|map out|come up with"
    "|tell(?! me (?:the|wh))|(?:give|show) me (?:an?|some|ideas|advice|tips)|help me"
    "|erkl[äa]r\\w*|schreib\\w*|beschreib\\w*|expli[cq]\\w+"
    "|escrib\\w+|[ée]cri\\w+|d[ée]cri\\w+"
)
_ADVICE = (
    "plan|steps|itinerary|schedule|checklist|roadmap|strategy|agenda|recipe|guide|instructions|procedure|runbook"
    "|tips|ideas|advice"
)
# Asked for by what it is, whatever the verb: 'give the steps in order', 'we need a 3-day itinerary'.
_ASKS_ADVICE = re.compile(
    r"(?:(?:^|[.!?:;,] |\n|\band |\bplease |\byou )(?:give|list|make|build|prepare|provide|develop|put together)"
    r"|\b(?:I|we)(?: need| want|'d like| would like)|\bwhat(?:'s| is| are| would be)?)"
    rf"(?: me| us)? (?:(?:an?|the|some|\d+) (?:(?!of |number )[\w-]+ ){{0,3}})?(?:{_ADVICE})\b"
    r"(?! (?:costs?|is cheap|and the (?:final )?answer))",
    re.IGNORECASE,
)
# A plan is wanted whole, even if a figure is asked for beside it: 'Plan the move. How long will it take?'
_ASKS_A_PLAN = re.compile(
    r"(?:^\s*+|[.!?:;,] |\n|\b(?:and|please|you|help me|help us) )"
    r"(?:plan (?:the|(?-i:an?)|my|our|out|how|this)\b"
    r"|(?:give|list|make|build|prepare|provide|develop|put together|write|draft|create|design|outline|propose|suggest"
    r"|(?:I|we) (?:need|want))(?: me| us)? (?:(?:an?|the) (?:(?!of |number )[\w-]+ ){0,3})?"
    r"(?:(?:plan|itinerary|schedule|checklist|roadmap|strategy|agenda|runbook)\b(?! (?:costs?|is cheap))"
    r"|steps (?:in order|to|for)\b(?! (?:solv|your|the (?:answer|solution)))))",
    re.IGNORECASE,
)
_HOW_MANY_ITEMS = re.compile(r"\b(?:name|list|give me) (?:the )?(?:top )?\w+(?= [a-z]{3})", re.IGNORECASE)
_OPEN = re.compile(
    rf"(?:^\s*+|[.!?:]\s|\n)[^\S\n]*(?:(?:please|briefly|can you|could you|now),? )*(?:{_VERBS})\b"
    r"(?! (?:your|the) (?:final )?(?:answer|reasoning|work|steps|result))"
    r"|(?:^\s*+|[.!?]\s|\n)[^\S\n]*(?:why|warum|pourquoi|¿?por qué|in what ways?"
    r"|how (?:do|does|did|can|could|should|would|to|is|are))\b"
    r"|\bwhat(?:'s| is| are) the (?:main |key )?(?:differences?|pros|advantages|benefits|causes|best ways?)\b"
    r"(?![^?]*\d)|\bwhat (?:should (?:I|we)|do (?:I|we) do)\b|解释|为什么|写一",
    re.IGNORECASE,
)
_AS_A_NUMBER = re.compile(
    r"\b(?:as an?|in) (?:\w+ )?(?:fraction|decimal|percent\w*|integer|number|(?:simplest|lowest|scientific) \w+)\b",
    re.I,
)
_HOW_MUCH = re.compile(
    r"\bhow (?:many|much|long|far|old|fast)\b|\b(?:calculate|compute)\b|多少|wie viel|combien|cuánt", re.I
)
_A_VALUE = re.compile(r"\b(?:what is|find) the [^?.]*[?.]\s*\Z|\$[^$\n]+\$+[^$\n]*\?", re.I)
_A_SUM = re.compile(r"\b(?:solve|evaluate|simplify|total|cheaper|cheapest)\b|\d ?[*+=^×] ?\d", re.IGNORECASE)
_QUANTITY = re.compile(r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|dozen|twice|half)\b", re.I)


@functools.lru_cache(maxsize=64)
def is_open(problem: str) -> bool:
    """It asks for an explanation, a letter or a program, which has no short answer."""
    text = _ends(problem)
    if options(problem) or _AS_A_NUMBER.search(text):
        return False
    if _ASKS_A_PLAN.search(text) and not _A_SUM.search(text.partition(".")[0]):
        return True
    counts = _HOW_MUCH.search(text) or _A_VALUE.search(text)
    asked = _OPEN.search(text)
    if not asked:
        return bool(_ASKS_ADVICE.search(text)) and not counts and not _A_SUM.search(text)
    return not (counts and _QUANTITY.search(text)) or (asked.start() == 0 and not text.rstrip().endswith("?"))


def wants_number(problem: str) -> bool:
    text = _ends(problem)
    return bool(_HOW_MUCH.search(text) or (re.search(r"\d", text) and re.search(r"(?i)[?？]|\bfind\b|\bsolve\b", text)))


def asks_for_an_amount(problem: str) -> bool:
    text = _ends(problem)
    return bool(_HOW_MUCH.search(text) or _A_VALUE.search(text) or _A_SUM.search(text))


def has_quantities(problem: str) -> bool:
    """The three of 'name three planets' is nothing to compute with."""
    return bool(_QUANTITY.search(_HOW_MANY_ITEMS.sub("", problem)))


def _ends(problem: str) -> str:
    """In a long text, the request stands at the start or at the end."""
    return problem if len(problem) < 2000 else f"{problem[:500]}\n{problem[-1500:]}"
