import math

import pytest

from thinktree import InputError, Model, Reply, Sample, ScriptedModel, resume, solve
from thinktree.core.model import Token

# After any text: the next tokens, and their probabilities.
WORDS = ["Answer: ", "1", "2", "0", "5", "9"]
ODDS = [{0: 1.0}, {1: 0.6, 2: 0.4}, {3: 0.7, 4: 0.29, 5: 0.01}]


class Chooser(Model):
    name = identity = "chooser"
    capabilities = ("tokens",)

    async def complete(self, request):
        tokens = []
        for odds in ODDS[len(request.after) :]:
            best, *rest = (Token(id, WORDS[id], math.log(p)) for id, p in odds.items())
            tokens.append(best._replace(rivals=tuple(rest)))
        text = "".join(WORDS[id] for id in (*request.after, *(token.id for token in tokens)))
        return Reply((Sample(text).with_tokens(tokens),), 1, len(tokens))


def test_leaves_come_likeliest_first_and_none_repeats(tmp_path):
    result = solve("How many?", model=Chooser(), method="token-tree", branch=1, store=tmp_path / "store.db")
    assert [(node.answer, node.parent.id) for node in result.tree.nodes[1:]] == [
        ("10", 0),
        ("20", 1),
        ("15", 1),
        ("25", 2),
    ]
    assert result.tree.nodes[2].author == "token 2: '2' (40%) in place of '1'"
    assert result.usage.completion_tokens == 4  # a shared prefix is not written again
    assert resume(result.run, store=tmp_path / "store.db", model=Chooser()).paid.requests == 0


def test_it_stops_at_the_first_leaf_that_meets_the_check():
    result = solve(
        "How many?", model=Chooser(), method="token-tree", branch=1, check=lambda _, a: a == "20", store=False
    )
    assert (result.status, result.answer, result.nodes) == ("solved", "20", 3)


@pytest.mark.parametrize("model", [ScriptedModel(["Answer: 1"]), "anthropic:any"])
def test_a_model_without_token_alternatives_is_told_what_it_lacks(model):
    with pytest.raises(InputError, match=r"logprobs.*continue a reply"):
        solve("How many?", model=model, method="token-tree", store=False)
