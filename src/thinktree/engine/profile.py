"""An embedded model's profile, from its name and its config. Nothing is downloaded, and torch is not loaded."""

import contextlib
import dataclasses
import importlib.util
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.profiles import Profile, profile_of
from thinktree.engine import files


def read_profile(source: str) -> Profile:
    """A folder may have any name, so its config decides. A hub name decides where it can: it needs no download."""
    with contextlib.suppress(InputError):  # loading reports a broken adapter
        adapter = _folder(source)
        source = (adapter and files.base_of(adapter)) or source
    profile = profile_of(source)
    if profile.billions and not files.folder_of(source):
        return profile
    folder = _folder(source)
    if folder is None:
        return profile
    try:
        parameters = count_parameters(files.read_json(folder / "config.json"))
    except (InputError, KeyError, TypeError, ZeroDivisionError):  # an unusual network: most are saved in 16 bits
        parameters = sum(path.stat().st_size for path in files.weights(folder)) // 2
    return dataclasses.replace(profile, billions=parameters / 1e9 or profile.billions)


def count_parameters(config: dict[str, Any]) -> int:
    """Of a transformer with gated feed-forward layers, near enough to tell a small one from a large one."""
    config = config.get("text_config") or config
    width, heads = config["hidden_size"], config["num_attention_heads"]
    head_width = config.get("head_dim") or width // heads
    attention = 2 * width * head_width * (heads + (config.get("num_key_value_heads") or heads))
    experts = config.get("num_local_experts") or config.get("num_experts") or config.get("n_routed_experts") or 1
    feed_forward = 3 * width * (config.get("moe_intermediate_size") or config["intermediate_size"]) * experts
    embeddings = config["vocab_size"] * width * (1 if config.get("tie_word_embeddings", True) else 2)
    return int(config["num_hidden_layers"] * (attention + feed_forward) + embeddings)


def _folder(source: str) -> Path | None:
    folder = files.folder_of(source)
    if folder is None and importlib.util.find_spec("huggingface_hub"):
        return files.cached(source)
    return folder
