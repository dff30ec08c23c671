"""Tiny random networks with SmolLM2's real tokenizer, and small labelled files."""

import functools
import json

import pytest
import torch
import transformers

from thinktree.models.scorer.pretrained import locate
from thinktree.train import train_judge
from thinktree.train.options import SMALL_MODEL

_COMMON = {"vocab_size": 49152, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2, "initializer_range": 0.2}
_SHAPE = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 3, "num_attention_heads": 4}
ARCHITECTURES = {
    "llama": _SHAPE,
    "mistral": _SHAPE | {"num_key_value_heads": 2, "sliding_window": 12},
    "gpt2": {"n_embd": 32, "n_layer": 2, "n_head": 4, "n_positions": 128},
    "bloom": {"hidden_size": 32, "n_layer": 2, "n_head": 4},  # takes no tree mask
    "bert": _SHAPE | {"type_vocab_size": 1},  # an encoder
}


@pytest.fixture(scope="session")
def tokenizer():
    return transformers.AutoTokenizer.from_pretrained(locate(SMALL_MODEL))


@pytest.fixture(scope="session")
def base(tmp_path_factory, tokenizer):
    """Gives the folder of a tiny chat model or, with `labels`, of a sequence classifier."""

    @functools.cache
    def make(kind="llama", labels=None):
        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(kind, **_COMMON, **ARCHITECTURES[kind], num_labels=labels or 2)
        auto = transformers.AutoModelForSequenceClassification if labels else transformers.AutoModelForCausalLM
        folder = tmp_path_factory.mktemp(kind)
        auto.from_config(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def jsonl(tmp_path_factory):
    def write(rows):
        path = tmp_path_factory.mktemp("data") / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path

    return write


@pytest.fixture(scope="session")
def rows():
    """Solutions that are right when they end on 'checked', which even a tiny network can learn."""
    return [
        {"problem": f"Count {n} sheep.", "steps": [f"I see {n}", f"It is {word}"], "label": word == "checked"}
        for n in range(30)
        for word in ("checked", "guessed")
    ]


@pytest.fixture(scope="session")
def game_judge(tmp_path_factory, base):
    out = tmp_path_factory.mktemp("judge")
    train_judge(out, task="game24", model=base(), practice=40, epochs=1, layers=2, rank=4, dropout=0.2)
    return out
