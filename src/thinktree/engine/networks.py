"""What the engine, the judges and the training all do with a transformers network."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from thinktree.core.errors import ModelError, ThinktreeError
from thinktree.core.text import clip
from thinktree.engine import files, hardware
from thinktree.engine.scheduler import out_of_memory

SAFE = {"local_files_only": True, "trust_remote_code": False}
_HEADROOM = 300 << 20  # for activations


@contextlib.contextmanager
def loading(source: str, kind: str = "model") -> Iterator[None]:
    """Keep the libraries quiet, and give their failures a remedy."""
    try:
        with _quiet():
            yield
    except ThinktreeError:
        raise
    except Exception as error:
        if out_of_memory(error):
            raise ModelError(f"{source} does not fit in memory. Use a smaller model, or a smaller cache_mb.") from error
        raise ModelError(
            f"Cannot load {source}: {clip(str(error), 300).rstrip('.')}. "
            f"It must be a whole {kind} that transformers runs without custom code."
        ) from error


def check_fit(source: str, folder: Path, size: int, weight_bytes: float, device: torch.device) -> None:
    """Refuse weights, of `size` bytes as stored, that would not fit at `weight_bytes` each."""
    config = files.read_json(folder / "config.json")
    stored = 4 if (config.get("dtype") or config.get("torch_dtype")) == "float32" else 2
    check_room(source, size / stored * weight_bytes, device)


def check_room(source: str, weight_bytes: float, device: torch.device) -> None:
    needed, free = weight_bytes + _HEADROOM, hardware.free_memory(device)
    if needed > free:
        raise ModelError(
            f"{source} needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is free. "
            "Use a smaller model, such as local:HuggingFaceTB/SmolLM2-360M-Instruct."
        )


def logits_of(network: Any, states: Tensor) -> Tensor:
    """From final hidden states, as the network's own forward pass would make them."""
    config = network.config.get_text_config()
    logits: Tensor = network.get_output_embeddings()(states).float()
    scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
    if scale != 1:
        logits = logits * scale
    if cap := getattr(config, "final_logit_softcapping", None):
        logits = torch.tanh(logits / cap) * cap
    return logits


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Keep transformers' notes and bars off the terminal, and leave its settings as they were."""
    logs: Any = transformers.utils.logging
    hub = logging.getLogger("huggingface_hub")
    verbosity, level = logs.get_verbosity(), hub.level
    hook = logs.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | {"disable": True}))
    logs.set_verbosity(logging.CRITICAL)
    hub.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logs.set_verbosity(verbosity)
        logs.set_tqdm_hook(hook)
        hub.setLevel(level)
