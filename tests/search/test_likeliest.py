import math
import re

import pytest

from thinktree import InputError, Model, Reply, Sample, ScriptedModel, resume, solve
from thinktree.core.model import Token
from thinktree.tasks.crossword import SLOTS

MODEL = "local:HuggingFaceTB/SmolLM2-135M-Instruct"
TARGET = "HEARTEMBERABUSERESINTREND"
CLUES = "\n".join(f"Clue {slot}" for slot in SLOTS)


class Listed(Model):
    """Writes a letter a token. `odds(request)` gives the probability of each whole reply."""

    name = identity = "listed"
    capabilities = ("tokens", "grammars", "continues")

    def __init__(self, odds):
        self.odds, self.requests = odds, []

    async def complete(self, request):
        self.requests.append(request)
        odds, text, tokens = self.odds(request), "".join(map(chr, request.after)), []
        allowed = [reply for reply in odds if re.fullmatch(request.grammar["regex"], reply)]

        def mass(opening):
            return sum(p for reply, p in odds.items() if reply.startswith(opening))

        while text not in allowed:
            letters = {reply[len(text)] for reply in allowed if reply.startswith(text)}
            options = [Token(ord(each), each, math.log(mass(text + each) / mass(text))) for each in sorted(letters)]
            best, *rest = sorted(options, key=lambda token: -token.logprob)
            tokens.append(best._replace(rivals=tuple(rest)))
            text += best.text
        return Reply((Sample(text).with_tokens(tokens),), 1, len(tokens))


def moves(request):
    return {"7 + 7 =": 0.4, "4 + 6 =": 0.3, "6 - 4 =": 0.2, "4 * 6 =": 0.06, "6 / 4 =": 0.03, "no move": 0.01}


def test_moves_come_likeliest_first_with_their_probabilities_and_the_rules_refuse_other_numbers():
    options = {"task": "game24", "proposer": "likeliest", "judge": "oracle", "model": Listed(moves), "store": False}
    result = solve("4 6", branch=9, **options)
    assert [(node.thought[:5], round(node.confidence, 2), node.fate) for node in result.tree.nodes[1:]] == [
        ("7 + 7", 0.4, "illegal"),
        ("4 + 6", 0.3, "pruned"),
        ("6 - 4", 0.2, "pruned"),
        ("4 * 6", 0.06, "answer"),
        ("6 / 4", 0.03, "pruned"),
    ]
    assert [node.thought[:5] for node in solve("4 6", branch=1, **options).tree.nodes[1:3]] == ["7 + 7", "4 + 6"]


def words(request):
    """It is surest of a wrong word for h1, and gives any other letters almost no chance."""
    slot, filler = request.prefill[:2], request.grammar["regex"].replace("[a-z]", "q")
    wrong = {" spade": 0.6} if slot == "h1" else {}
    return {filler: 1e-12, "?": 0.05} | wrong | {" " + TARGET[SLOTS[slot]].lower(): 0.35 if wrong else 0.1, "!": 0.85}


def test_a_crossword_is_offered_only_words_that_fit_and_prunes_one_that_no_other_fits(tmp_path):
    model, store = Listed(words), tmp_path / "store.db"
    result = solve(CLUES, task="crossword", model=model, store=store)
    first = result.tree.nodes[1]
    assert (first.thought, first.fate, "".join(result.answer.split())) == ("h1. SPADE", "pruned", TARGET)
    assert not any(node.fate == "illegal" for node in result.tree)
    assert len(set(map(repr, model.requests))) == len(model.requests) == result.usage.requests
    assert resume(result.run, store=store, model=model).paid.requests == 0


def test_depth_first_search_goes_by_the_judge_and_not_by_a_words_own_probability():
    result = solve(CLUES, task="crossword", model=Listed(words), store=False, prune=False, steps=2)
    assert [node.thought for node in result.tree.root.children if node.children] == ["h2. EMBER"]  # not h1. SPADE


def test_a_model_without_probabilities_is_told_what_to_use():
    with pytest.raises(InputError, match="Use --proposer list"):
        solve("4 6", task="game24", proposer="likeliest", model=ScriptedModel(["4 * 6"]), store=False)


@pytest.mark.real
def test_a_real_model_lists_different_moves_in_their_form():
    result = solve("4 9 10 13", task="game24", proposer="likeliest", judge="random", model=MODEL, branch=8, width=1)
    first = result.tree.root.children
    assert len({node.thought for node in first}) == len(first) >= 6 and sum(node.confidence for node in first) <= 1
    assert not any("not a step" in node.why for node in first)


@pytest.mark.real
def test_a_real_model_is_steered_to_each_ending():
    endings = ["It rained (a lot).", "Who knew?", "She paid $5 + tax.", "“We slept.”"]
    result = solve("\n".join(endings), task="writing", method="io", model=MODEL, seed=0)
    paragraphs = result.tree.nodes[1].thought.split("\n\n")
    assert [each[-len(end) :] for each, end in zip(paragraphs, endings, strict=True)] == endings
