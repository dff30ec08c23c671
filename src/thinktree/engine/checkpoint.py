"""All that can be known of a model without its weights: enough to count tokens, and so to replay a run."""

import contextlib
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers

from thinktree.core.errors import InputError, require
from thinktree.engine import files, hardware, networks
from thinktree.engine.packed import capacity_for
from thinktree.engine.profile import read_profile
from thinktree.engine.threads import check
from thinktree.engine.tokenizer import ChatTokenizer

DTYPES = {"int8": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_CPU_CACHE = 1700 << 20


@dataclass(frozen=True)
class Checkpoint:
    """A saved model, and where it is to run."""

    source: str
    folder: Path
    adapter: Path | None
    config: Any
    tokenizer: ChatTokenizer
    device: torch.device
    precision: str
    cache_mb: int | None

    @property
    def positions(self) -> int:
        config = self.config.get_text_config()
        if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
            return int(config.rope_parameters["original_max_position_embeddings"])  # past it, cached keys go stale
        return getattr(config, "max_position_embeddings", None) or 8192

    @property
    def cache_bytes(self) -> int:
        """Bytes for the key-value cache."""
        if self.cache_mb:
            return self.cache_mb << 20
        half = hardware.free_memory(self.device) // 2
        return min(half, _CPU_CACHE) if self.device.type == "cpu" else half

    @property
    def context(self) -> int:
        with contextlib.suppress(AttributeError):  # a model with no attention has no such cache
            dtypes = DTYPES[self.precision], cache_dtype(self.precision)
            return min(self.positions, capacity_for(self.config.get_text_config(), *dtypes, self.cache_bytes))
        return self.positions


def open_checkpoint(
    source: str, precision: str, device_name: str, cache_mb: int | None, stop: threading.Event
) -> Checkpoint:
    """Finds the model's files, and downloads them if they are not here and would fit."""
    check(stop)
    device = hardware.choose_device(device_name)
    precision = hardware.choose_precision(precision, device)

    def fits(folder: Path, size: int) -> None:
        downloaded = sum(path.stat().st_size for path in files.weights(folder))
        if downloaded < size and not files.base_of(folder):
            network = empty_network(_config(source, folder))
            networks.check_room(source, bytes_needed(network, precision), device)

    with networks.loading(source, "causal chat model"):
        folder, adapter = files.locate(source, fits, stop), None
        if base := files.base_of(folder):
            require("train", "A LoRA adapter", "peft")
            folder, adapter = files.locate(base, fits, stop), folder
        config = _config(source, folder)
        tokenizer_folder = adapter if adapter and (adapter / "tokenizer_config.json").is_file() else folder
        tokenizer = transformers.AutoTokenizer.from_pretrained(tokenizer_folder, **networks.SAFE)
        if not tokenizer.chat_template:
            raise InputError(
                f"{tokenizer_folder} has no tokenizer with a chat template. Use the model's chat or instruct version."
            )
        chat = ChatTokenizer(tokenizer, read_profile(source))
        return Checkpoint(source, folder, adapter, config, chat, device, precision, cache_mb)


def _config(source: str, folder: Path) -> Any:
    files.read_json(folder / "config.json")  # for its clearer error
    config: Any = transformers.AutoConfig.from_pretrained(folder, **networks.SAFE)
    if config.get_text_config() is not config and type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        raise InputError(
            f"{source} is a multimodal model ({config.model_type}), and the embedded engine runs only text models. "
            "Use a text-only version of it, or serve it and use openai:NAME with --base-url."
        )
    return config


def empty_network(config: Any) -> Any:
    """The network, with no weights."""
    models: Any = transformers.AutoModelForCausalLM
    with torch.device("meta"):
        return models.from_config(config).eval().requires_grad_(False)


def cache_dtype(precision: str) -> torch.dtype:
    return torch.float16 if precision == "int8" else DTYPES[precision]


def bytes_needed(network: Any, precision: str) -> int:
    """In int8, the embeddings stay in 16 bits, and what is in no linear layer, such as experts, takes 32."""
    weights = sum(weight.numel() for weight in network.parameters())
    if precision != "int8" or why_no_tree_mask(network):
        return int(weights * DTYPES[precision].itemsize)
    linear = [layer.weight for layer in network.modules() if type(layer) is torch.nn.Linear]
    embeddings = network.get_input_embeddings().weight
    rest = weights - sum(weight.numel() for weight in {*linear, embeddings})
    # A row of int8 weights is padded to the 64 channels that are mixed together.
    return int(sum(len(weight) * max(weight.shape[1], 64) for weight in linear) + 2 * embeddings.numel() + 4 * rest)


def why_no_tree_mask(network: Any) -> str | None:
    """Why the architecture cannot take the tree mask, as far as its description shows."""
    if not network.is_backend_compatible():
        return "its attention cannot be replaced"
    kinds = set(getattr(network.config.get_text_config(), "layer_types", None) or ())
    if getattr(network, "_is_stateful", False) or kinds - {"full_attention", "sliding_attention"}:
        return "it has layers other than plain attention"
    return None
