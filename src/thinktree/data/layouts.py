"""Puts a whole problem and its target together from the columns in which well-known data sets keep them."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS
from typing import Any, NamedTuple

Cells = dict[str, Any]

QUESTIONS = (
    "messages",
    "conversations",
    "question_stem",
    "instruction",
    "query",
    "ctx",
    "text",
)  # after the usual names
_PASSAGES = ("passage", "context", "article", "story", "body")
_OPTIONS = ("choices", "options", "endings")
_KEYS = ("answerkey", "answer_key", "correct", "correct_answer", "answer_index", "label", "gold")  # of an option
_TARGETS = ("target", "answer", "answer_number", "final_answer", "answers", "solution")


class Arranged(NamedTuple):
    problem: str
    target: Any  # None where the layout has none
    used: frozenset[str]
    assumed: str = ""


def arrange(cells: Cells, column: str, question: str, first_index: int | None) -> Arranged:
    """`question` is the text in `column`. Options count from `first_index`; None says that answers are their text."""
    used, own, target = {column}, cells[column], None

    def take(names: Sequence[str]) -> Any:
        name = next((name for name in names if name not in used and cells.get(name) not in (None, "", [])), None)
        used.update([name] if name else [])
        return cells[name] if name else None

    if turns := _turns(own):
        if turns[-1][0] in ("assistant", "gpt") and len(turns) > 1:
            target = turns.pop()[1]
        is_dialogue = any(role in ("assistant", "gpt") for role, _ in turns)
        question = "\n\n".join(f"{role.capitalize()}: " * is_dialogue + text for role, text in turns)
    elif isinstance(own, dict) and "stem" in own:
        question = str(own["stem"])
    parts = [take(("instruction",)) if column == "input" else None, take(_PASSAGES), question]
    problem = "\n\n".join(part.strip() for part in parts if isinstance(part, str)) if any(parts[:2]) else question

    if isinstance(tests := take(("test_list",)), list):  # MBPP
        setup = [*(take(("test_imports",)) or ()), take(("test_setup_code",)) or ""]
        assumed = "The first test is shown, since only it names the function."
        shown, target = ("\n".join(filter(None, [*setup, *some])) for some in (tests[:1], tests))
        return Arranged(f"{problem}\n{shown}", target, frozenset(used), assumed)
    if "test" in cells and "entry_point" in cells and "target" not in cells:  # HumanEval
        target, used = f"{cells['test']}\n\ncheck({cells['entry_point']})\n", used | {"test", "entry_point"}
    if not (options := options_of(cells, column)):
        target = target if (stated := take(_TARGETS[:-1])) is None or "entry_point" in used else stated
        if target is None and "\\boxed" in str(cells.get("solution")):
            target = take(("solution",))
        if isinstance(target, dict):  # TriviaQA, SQuAD
            target = [*filter(None, [target.get("value")]), *target.get("aliases", target.get("text", ()))] or target
        return Arranged(problem, target, frozenset(used))

    used |= {name for name in cells if name in _OPTIONS or re.fullmatch(r"(?:(?:option|choice)_?)?[a-j]", name)}
    problem += "".join(f"\n({letter}) {text}" for letter, text in zip(LETTERS, options.values(), strict=False))
    key, labels, texts, assumed = take((*_TARGETS[:2], *_KEYS)), [*options], [*options.values()], ""
    if key is None:
        pass
    elif (key := str(key).strip()).strip("()").upper() in labels:
        key = LETTERS[labels.index(key.strip("()").upper())]
    elif first_index is not None and _is_index(key) and 0 <= int(key) - first_index < len(texts):
        key, assumed = (
            LETTERS[int(key) - first_index],
            f"An answer that is a number counts the options from {first_index}.",
        )
    elif key in texts:
        key = LETTERS[texts.index(key)]
    return Arranged(problem, key, frozenset(used), assumed)


def options_of(cells: Cells, column: str) -> dict[str, str]:
    """The text of each option, by the label that the data gives it."""
    own = cells.get(column)
    listed = own.get("choices") if isinstance(own, dict) else next((cells[n] for n in _OPTIONS if cells.get(n)), None)
    if isinstance(listed, str):  # a list that a spreadsheet holds as text
        listed = [first or second for first, second in re.findall(r"'([^']*)'|\"([^\"]*)\"", listed)]
    if listed is None:
        columns = {name[-1].upper(): name for name in cells if re.fullmatch(r"(?:(?:option|choice)_?)?[a-j]", name)}
        listed = (
            {label: cells[name] for label, name in columns.items() if cells[name]} if {*"ABC"} <= {*columns} else {}
        )
    if isinstance(listed, dict) and {"text", "label"} <= listed.keys():
        listed = dict(zip(listed["label"], listed["text"], strict=False))
    elif isinstance(listed, list) and all(isinstance(each, dict) and {"text", "label"} <= {*each} for each in listed):
        listed = {each["label"]: each["text"] for each in listed}
    elif isinstance(listed, list):
        lettered = zip(LETTERS, listed, strict=False)
        listed = {letter: re.sub(rf"^\(?{letter}(?:\)|[.:] )\s*", "", str(text)) for letter, text in lettered}
    found = (
        {str(label).upper(): " ".join(str(text).split()) for label, text in listed.items()}
        if isinstance(listed, dict)
        else {}
    )
    return found if 1 < len(found) <= 10 else {}


def first_index(sample: Sequence[Cells]) -> int | None:
    """From what the answers of some rows count their options: from 0, unless they show otherwise."""
    rows = [(cells, len(options)) for cells in sample if (options := options_of(cells, "question"))]
    keys = [
        (next((str(c[n]).strip() for n in (*_TARGETS[:2], *_KEYS) if c.get(n) is not None), ""), n) for c, n in rows
    ]
    numbers = [(int(key), size) for key, size in keys if _is_index(key)]
    if any(number > size for number, size in numbers):
        return None
    return int(any(number == size for number, size in numbers) and all(number for number, _ in numbers))


def is_code(cells: Cells) -> bool:
    return "test_list" in cells or {"test", "entry_point"} <= cells.keys()


def header_for(rows: Sequence[Sequence[str]]) -> list[str] | None:
    """The names of the columns of a table that has no header, as MMLU and MGSM have none."""
    if rows and all(len(row) == 6 and re.fullmatch("[A-D]", row[5].strip()) for row in rows):
        return ["question", "a", "b", "c", "d", "answer"]
    if rows and all(len(row) == 2 and len(row[0]) > 12 and re.fullmatch(r"-?[\d,.]+", row[1].strip()) for row in rows):
        return ["question", "answer"]
    return None


def _is_index(key: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,9}", key))


def _turns(value: Any) -> list[tuple[str, str]]:
    """A chat's roles and texts. A message's content may be a list of typed parts."""
    turns = []
    for turn in value if isinstance(value, list) else ():
        if not isinstance(turn, dict) or not (role := turn.get("role") or turn.get("from")):
            return []
        content = turn.get("content") or turn.get("value") or ""
        parts = (
            [part.get("text", "") for part in content if isinstance(part, dict)] if isinstance(content, list) else None
        )
        turns.append((str(role).lower(), str(content) if parts is None else "\n".join(parts)))
    return turns
