"""How many answers a question allows. The fewer they are, the likelier two paths are to agree by luck."""

import math
import re
from collections.abc import Mapping
from typing import Any

PAIRS = {"yes", "no", "true", "false", "heads", "tails", "ja", "nein", "oui", "non", "sí", "是", "否"}
LETTERED = 4  # options, where the question does not show how many it has
DEEPEST = 8  # levels of a schema
LONGEST = 20_000  # characters at each end of a question in which its choices are looked for

_OPTION = re.compile(r"(?:^|\s)\(?([A-J])[).:]\s")
_LETTER = re.compile(r"[a-j](?:$|[).:] )")
_LEAD_IN = re.compile(r"^(?:option|choice) \(?")
_ASKS = re.compile(r"\s*(?:which|who|what)\b")
_EITHER = re.compile(r"""\b(\w+)["']?,? or (?:an? (?=\w)|the )?["']?(\w+)""")
_SEPARATOR = re.compile(r",? or |, ?| ?[/|] ?")
_CLAUSE_END = re.compile(r"[.?!:;()\[\]\n]")


def choices_in_question(question: str, answer: str) -> float:
    """Of a question that is answered yes or no, by a letter, or by one of the words that it lists. Else infinite."""
    said = _LEAD_IN.sub("", answer.strip("\"'*.()` ").casefold())
    words = re.findall(r"\w+", said)
    if len(question) > 2 * LONGEST:
        question = f"{question[:LONGEST]}\n{question[-LONGEST:]}"
    if words and words[0] in PAIRS:
        return 2
    letter = _LETTER.match(said)
    if letter:
        letters = set(_OPTION.findall(question))
        if len(letters) > 1:
            return len(letters)
    for clause in _CLAUSE_END.split(question.casefold()):
        listed = _SEPARATOR.split(clause)
        if len(listed) > 2 and _ASKS.match(listed[0]):  # 'Which is larger, Oslo or Cork?'
            listed = listed[1:]
        if len(listed) > 1 and _offers(clause, said, words):
            return len(listed)
    return LETTERED if letter else math.inf


def _offers(clause: str, answer: str, words: list[str]) -> bool:
    """A number in a list is most often a quantity of the problem, unless the list has an 'or'."""
    beside_or = {word for pair in _EITHER.findall(clause) for word in pair}
    if any(word.isalpha() and word in beside_or for word in words[-1:]):  # 'it is odd'
        return True
    is_word = any(character.isalpha() for character in answer)
    if len(answer) == 1 and is_word:  # 'a' is an article too
        return bool(re.search(rf"\b{answer} ?[,/|]|[/|] ?{answer}\b", clause))
    is_named = re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", clause)
    return bool(is_named) and (is_word or " or " in clause)


def choices_in_schema(schema: Any) -> float:
    """How many values fit a JSON Schema. Infinite where it does not list them."""

    def values(part: Any, depth: int) -> float:
        if not isinstance(part, Mapping) or depth > DEEPEST:
            return math.inf
        if "$ref" in part:
            return values(schema.get("$defs", {}).get(str(part["$ref"]).rpartition("/")[2]), depth + 1)
        if "enum" in part:
            return len(part["enum"])
        if "const" in part or part.get("type") == "null":
            return 1
        if part.get("type") == "boolean":
            return 2
        if part.get("type") == "integer":
            return float(part.get("maximum", math.inf) - part.get("minimum", -math.inf) + 1)
        if options := part.get("anyOf") or part.get("oneOf"):
            return sum(values(each, depth + 1) for each in options)
        if fields := part.get("properties"):
            return math.prod(float(values(each, depth + 1)) for each in fields.values())
        return math.inf

    return values(schema, 0)
