"""From a name or a folder to a running engine."""

import logging
import threading
from pathlib import Path
from typing import Any

import torch
import transformers

from thinktree.core.errors import InputError, ThinktreeError, require
from thinktree.core.text import clip
from thinktree.models.local import attention, files, hardware, int8, networks
from thinktree.models.local.engine import Engine
from thinktree.models.local.packed import PackedRunner
from thinktree.models.local.plain import PlainRunner
from thinktree.models.local.scheduler import Runner, out_of_memory
from thinktree.models.local.sequence import TokenSequence, Vector
from thinktree.models.local.threads import check
from thinktree.models.local.tokenizer import ChatTokenizer

_DTYPES = {"int8": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_BYTES = {"int8": 1.2, "bf16": 2, "fp16": 2, "fp32": 4}  # a weight; int8 keeps the embeddings as they are stored
_CPU_CACHE = 1700 << 20


def load(source: str, precision: str, device_name: str, cache_mb: int | None, stop: threading.Event) -> Engine:
    check(stop)
    device = hardware.choose_device(device_name)
    precision = hardware.choose_precision(precision, device)

    def fits(folder: Path, size: int) -> None:
        if not files.base_of(folder):
            networks.check_fit(source, folder, size, _BYTES[precision], device)

    with networks.loading(source, "causal chat model"):
        folder, adapter = files.locate(source, fits, stop), None
        if base := files.base_of(folder):
            require("train", "A LoRA adapter", "peft")
            folder, adapter = files.locate(base, fits, stop), folder
        tokenizer = _tokenizer(adapter if adapter and (adapter / "tokenizer_config.json").is_file() else folder)
        check(stop)
        network = _network(folder, adapter, precision, device)
        ends = _ends(network, tokenizer)
        if precision == "int8" and _obstacle(network):
            precision, network = "fp32", network.float()  # such layers may reach into their weights
        if precision == "int8":
            int8.quantise(network, stop)
        check(stop)
        runner = _runner(source, network, precision, cache_mb, stop)
        return Engine(ChatTokenizer(tokenizer), runner, ends, precision)


def _tokenizer(folder: Path) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **networks.SAFE)
    if not tokenizer.chat_template:
        raise InputError(f"{folder} has no tokenizer with a chat template. Use the model's chat or instruct version.")
    return tokenizer


def _network(folder: Path, adapter: Path | None, precision: str, device: torch.device) -> Any:
    models: Any = transformers.AutoModelForCausalLM
    network, report = models.from_pretrained(
        folder,
        dtype="auto" if precision == "int8" else _DTYPES[precision],
        use_safetensors=True,
        output_loading_info=True,
        **networks.SAFE,
    )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with noise
        raise ValueError(f"its weights lack {missing[0]}")
    if adapter:
        from peft import PeftModel

        if not (adapter / "adapter_model.safetensors").is_file():
            raise ValueError("it has no adapter_model.safetensors")
        network = PeftModel.from_pretrained(network, adapter, torch_device="cpu").merge_and_unload()
    return network.to(device).eval().requires_grad_(False)


def _ends(network: Any, tokenizer: Any) -> frozenset[int]:
    listed = network.generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
    return frozenset(token for token in ends if token is not None)


def _runner(source: str, network: Any, precision: str, cache_mb: int | None, stop: threading.Event) -> Runner:
    config = network.config.get_text_config()
    positions = getattr(config, "max_position_embeddings", None) or 8192
    if (getattr(config, "rope_parameters", None) or {}).get("rope_type") == "longrope":
        positions = config.rope_parameters["original_max_position_embeddings"]  # past it, cached keys go stale
    if not (obstacle := _obstacle(network)):
        room = hardware.free_memory(network.device) // 2
        room = cache_mb << 20 if cache_mb else min(room, _CPU_CACHE) if network.device.type == "cpu" else room
        dtype, usual = _DTYPES[precision], network.config._attn_implementation
        try:
            runner = PackedRunner(network, positions, dtype, torch.float16 if precision == "int8" else dtype, room)
            _prove(runner, 1e-3 if precision == "fp32" else 0.25, stop)
        except Exception as error:
            if out_of_memory(error) or isinstance(error, ThinktreeError):
                raise
            obstacle = clip(str(error), 120)
            network.set_attn_implementation(usual)
        else:
            return runner
    logging.getLogger("thinktree").warning(
        f"{source} cannot take the tree mask ({obstacle}), so it runs in plain batches, which is slower."
    )
    return PlainRunner(network, positions)


def _obstacle(network: Any) -> str | None:
    """Why the architecture cannot take the tree mask, as far as its description shows."""
    if not network.is_backend_compatible():
        return "its attention cannot be replaced"
    kinds = set(getattr(network.config.get_text_config(), "layer_types", None) or ())
    if getattr(network, "_is_stateful", False) or kinds - {"full_attention", "sliding_attention"}:
        return "it has layers other than plain attention"
    return None


class _Probe(TokenSequence):
    def positions(self) -> list[int]:
        return [len(self.tokens) - 1]

    def read(self, position: int, logits: Vector) -> None:
        self.logits = torch.from_numpy(logits)


@torch.inference_mode()
def _prove(runner: PackedRunner, tolerance: float, stop: threading.Event) -> None:
    """Switch to tree attention, and see that a branch of a small tree gets the logits that it gets alone."""
    network, sequences = runner.network, [_Probe([300, 301, 302, 303]), _Probe([300, 304, 305])]
    if runner.context < 8:
        raise InputError("The cache is too small for this model. Raise cache_mb.")
    alone = network(input_ids=torch.tensor([sequences[1].tokens], device=network.device), use_cache=False)
    expected = alone.logits[0, -1].float().cpu()
    network.set_attn_implementation(attention.NAME)
    runner.step(sequences, stop)
    if not torch.dist(sequences[1].logits, expected) <= tolerance * expected.norm():
        raise NotImplementedError("its logits change when it is packed")
    runner.trie.clear()
    runner.active, runner.stats = [], type(runner.stats)()
