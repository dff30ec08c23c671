"""Drafts, cut-offs, rivals, grammars and thinking."""

import json
import random
import re
import shutil
from collections import Counter
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.engine import ask, loaded, plain_logits, prompt, texts, wave

import thinktree
from thinktree.core.errors import InputError
from thinktree.engine.drafts import NgramIndex
from thinktree.engine.sampling import pick
from thinktree.engine.sequence import Draw
from thinktree.models.local import LocalModel

COPY = "Copy this exactly: the old ferry left the harbour at seven, an hour before the fog lifted over the strait."
THINKING = (
    "{% for m in messages %}{{ m.content }}\n{% endfor %}Today is {{ strftime_now('%d %B %Y') }}.\n"
    "{% if not enable_thinking %}<think></think>{% endif %}"
)


@pytest.fixture(scope="module")
def model(tiny):
    return loaded(tiny()[0], cache_mb=4)


@pytest.fixture(scope="module")
def real(small):
    return loaded(small, "int8", cache_mb=64)


def chain(seed, temperature, ngrams):
    """Samples a small Markov chain as a runner would. Returns the sample, and the passes that it took."""
    odds = np.log(np.array([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.7, 0.1, 0.2]], np.float32))
    options = {"limit": 40, "stop": ["2222"], "ends": (), "decode": lambda tokens: "".join(map(str, tokens))}
    draw, passes = Draw([0, 1, 2, 0, 1], seed=seed, temperature=temperature, ngrams=ngrams, **options), 0
    while not draw.over:
        draw.speculate()
        for position, token in [(position, draw.tokens[position]) for position in draw.positions()]:
            draw.read(position, odds[token])
        passes += 1
    return (draw.sample, draw.drawn), passes


@given(st.integers(), st.sampled_from([0, 0.5, 1]))
def test_drafts_change_no_sample_and_so_no_distribution(seed, temperature):
    (plain, passes), (drafted, fewer) = (chain(seed, temperature, each) for each in (None, NgramIndex([0, 1, 2, 0, 1])))
    assert drafted == plain and fewer <= (passes if temperature else passes / 3)


def test_drafts_that_keep_missing_are_seldom_made():
    tokens = [1, 2, 3]
    options = {"limit": 400, "stop": [], "ends": (), "decode": str, "seed": 0, "temperature": 0}
    draw, drafts = Draw(tokens, ngrams=NgramIndex(tokens), **options), 0
    while not draw.over:
        draw.speculate()
        drafts += len(positions := draw.positions()) > 1
        token = (1, 2, 3)[draw.drawn % 4 - 1] if draw.drawn % 4 else 10 + draw.drawn  # what follows a cue is new
        draw.read(positions[0], np.eye(500, dtype=np.float32)[token])
    assert 0 < drafts < 20


@pytest.mark.real
@pytest.mark.parametrize("temperature", [0, 0.7])
def test_a_copy_takes_fewer_passes_and_comes_out_the_same(real, temperature):
    runner, found = real.engine.runner, []
    for runner.spare in (0, 4):
        runner.trie.clear()
        before = runner.stats.passes
        replies = wave(real, ask(COPY, 16, prefill="The old ferry left", temperature=temperature, seeds=(1, 2)))
        found.append((replies, runner.stats.passes - before))
    assert found[0][0] == found[1][0] and (temperature or found[1][1] < found[0][1] * 2 / 3)


@pytest.mark.parametrize(
    ("top_p", "min_p", "expected"),
    [(0.7, 0, [5 / 8, 3 / 8, 0, 0]), (1, 0.2, [10 / 19, 6 / 19, 3 / 19, 0]), (0.4, 0, [1, 0, 0, 0])],
)
def test_top_p_and_min_p_cut_the_tail_and_keep_the_rest_in_proportion(top_p, min_p, expected):
    logits, source = np.log(np.array([0.5, 0.3, 0.15, 0.05], np.float32)), random.Random(0)
    counts = Counter(pick(logits, 1, source, top_p, min_p) for _ in range(10000))
    assert [counts[token] / 10000 for token in range(4)] == pytest.approx(expected, abs=0.015)


def test_the_models_own_cut_offs_are_the_default_and_a_run_can_change_them(tiny, tmp_path):
    folder = Path(shutil.copytree(tiny()[0], tmp_path / "model"))
    (folder / "generation_config.json").write_text('{"do_sample": true, "top_p": 0.000001}')
    model = LocalModel(str(folder), precision="fp32")

    def samples(**options):
        result = thinktree.solve(
            "?", model=model, method="best-of-n", judge="random", answer_tokens=2, seed=0, **options
        )
        return {sample.text for sample in result.tree.calls[0].samples}

    assert (len(samples()), len(samples(top_p=1)), len(samples(top_p=1, min_p=1))) == (1, 8, 1)


def test_rivals_are_the_networks_own_while_decoding_and_over_given_text(model, tiny):
    request = ask("Go on", 5, temperature=0, rivals=3)
    (sample,) = wave(model, request)[0].samples
    ids, before = [token.id for token in sample.tokens], prompt(model, request)
    for token, row in zip(sample.tokens, plain_logits(tiny()[1], before + ids[:-1])[-5:].log_softmax(-1), strict=True):
        best = row.topk(4)
        assert [each.id for each in (token, *token.rivals)] == best.indices.tolist()
        assert [each.logprob for each in (token, *token.rivals)] == pytest.approx(best.values.tolist(), abs=1e-3)

    scoring, passes = request._replace(given="return a + b"), model.engine.runner.stats.passes
    (reply,) = wave(model, scoring)
    tokens = reply.samples[0].tokens
    rows = plain_logits(tiny()[1], before + [token.id for token in tokens[:-1]])[-len(tokens) :].log_softmax(-1)
    assert "".join(token.text for token in tokens) == "return a + b" and model.engine.runner.stats.passes == passes + 1
    assert [token.logprob for token in tokens] == pytest.approx(
        [float(row[t.id]) for t, row in zip(tokens, rows, strict=True)], abs=1e-3
    )
    assert (reply.prompt_tokens, reply.completion_tokens) == (model.count(scoring), 0)


def test_a_search_can_branch_at_a_token_with_no_new_prefill_and_replay_it(model):
    class Branching(thinktree.Proposer):
        async def propose(self, run, wanted):
            first = thinktree.Ask([run.root], thinktree.Prompt("Go on", 6), temperature=0, rivals=1)
            ((reply,),) = await run.ask("propose", [first])
            self.computed = model.engine.runner.stats.tokens
            after = (*(token.id for token in reply.tokens[:3]), reply.tokens[3].rivals[0].id)
            ((other,),) = await run.ask("propose", [first._replace(after=after)])
            self.computed = model.engine.runner.stats.tokens - self.computed
            assert other.text.startswith(model.engine.tokenizer.text(after)) and len(other.tokens) == 6
            return [[thinktree.Thought(f"Answer: {each.tokens[0].id}") for each in (reply, other)]]

    options = {"model": model, "proposer": Branching(), "judge": "random", "depth": 1}
    first = thinktree.solve("?", **options)
    assert options["proposer"].computed == 6
    assert thinktree.load().tree.calls[0].samples == first.tree.calls[0].samples
    again = thinktree.resume(**options)
    assert (again.answer, again.paid.requests) == (first.answer, 0)


def test_even_a_random_network_keeps_to_a_grammar(model):
    schema = {"type": "object", "required": ["team", "urgent"], "additionalProperties": False}
    schema["properties"] = {"team": {"enum": ["billing", "bügs"]}, "urgent": {"type": "boolean"}}
    grammars = ({"schema": schema}, {"regex": r"[A-Z]{5} [0-9]{2}"}, {"choices": ["a (b)", 'say "c"']})
    replies = wave(model, *(ask("Go", 60, seeds=tuple(range(6)), grammar=grammar) for grammar in grammars))
    objects, words, choices = texts(replies)
    assert all(jsonschema.Draft7Validator(schema).is_valid(json.loads(text)) for text in objects)
    assert all(re.fullmatch(r"[A-Z]{5} [0-9]{2}", text) for text in words) and len(set(words)) == 6
    assert set(choices) <= {"a (b)", 'say "c"'} and not any(s.cut for reply in replies for s in reply.samples)


@pytest.mark.parametrize("grammar", [{"regex": "("}, {"schema": {"type": "colour"}}, {"choices": []}, {"lark": ""}])
def test_a_bad_grammar_is_bad_input(model, grammar):
    with pytest.raises(InputError, match="cannot be kept to this grammar"):
        wave(model, ask("Go", grammar=grammar))


@pytest.fixture
def thinker(tiny, tmp_path):
    folder = Path(shutil.copytree(tiny()[0], tmp_path / "thinker"))
    (folder / "chat_template.jinja").write_text(THINKING)
    return folder


def test_thinking_is_closed_at_its_limit_before_the_prefill_and_counted(thinker):
    options = {"method": "io", "model": f"local:{thinker}", "precision": "fp32", "answer_tokens": 5, "seed": 0}
    result = thinktree.solve("How many?", reasoning_effort="minimal", **options)
    (call,) = result.tree.calls
    assert re.fullmatch(r"<think>\n.{100,}\n</think>.+", call.samples[0].text, re.DOTALL)
    assert call.completion_tokens == result.usage.completion_tokens == 128 + 5
    assert result.tree.nodes[1].thought.startswith("Answer:") and len(result.tree.nodes[1].thought) < 80
    assert thinktree.solve("How many?", **options).usage.completion_tokens == 5
    assert thinktree.solve("How many?", reasoning_effort="minimal", budget_tokens=140, **options).usage.tokens == 0


def test_a_model_with_no_switch_says_that_it_does_not_think(tiny, caplog):
    model = loaded(tiny()[0], reasoning_effort="low")
    assert wave(model, ask("Hi", 512 + 4))[0].completion_tokens == 4 and "no switch for thinking" in caplog.text


def test_a_template_gets_the_same_date_on_any_day(thinker):
    model = loaded(thinker)
    assert "Today is 01 July 2025." in model.engine.tokenizer.text(prompt(model, ask("Hi")))
