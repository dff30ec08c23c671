"""From a checkpoint to a running engine."""

import logging
import threading
from typing import Any

import torch
import transformers

from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.text import clip
from thinktree.engine import attention, networks, prepared
from thinktree.engine.checkpoint import DTYPES, Checkpoint, bytes_needed, cache_dtype, empty_network, why_no_tree_mask
from thinktree.engine.engine import Engine
from thinktree.engine.packed import PackedRunner
from thinktree.engine.plain import PlainRunner
from thinktree.engine.sampling import Vector
from thinktree.engine.scheduler import Runner, out_of_memory
from thinktree.engine.sequence import TokenSequence
from thinktree.engine.threads import check

log = logging.getLogger("thinktree")


def load(checkpoint: Checkpoint, stop: threading.Event) -> Engine:
    with networks.loading(checkpoint.source, "causal chat model"):
        empty, precision = empty_network(checkpoint.config), checkpoint.precision
        if precision == "int8" and (why_no_tree_mask(empty) or not _kernels_work()):
            precision = "fp32"  # odd layers may reach into their weights
        networks.check_room(checkpoint.source, bytes_needed(empty, precision), checkpoint.device)
        check(stop)
        network = (
            _quantised(checkpoint, empty, stop) if precision == "int8" else _network(checkpoint, DTYPES[precision])
        )
        generation = _generation_config(checkpoint, network)
        listed = generation.eos_token_id
        ends = set(listed) if isinstance(listed, list) else {listed}
        ends.add(checkpoint.tokenizer.inner.eos_token_id)
        cutoffs = (generation.top_p or 1, generation.min_p or 0)
        check(stop)
        runner = _runner(checkpoint, network, precision, stop)
        return Engine(checkpoint.tokenizer, runner, ends - {None}, precision, cutoffs)


def _generation_config(checkpoint: Checkpoint, network: Any) -> Any:
    if (checkpoint.folder / "generation_config.json").is_file():
        return transformers.GenerationConfig.from_pretrained(checkpoint.folder)
    return network.generation_config


def _kernels_work() -> bool:
    try:
        from thinktree.engine import int8

        int8.self_test()
    except Exception as error:
        log.warning(
            "The int8 kernels cannot be used here (%s), so the model runs in fp32, which is slower and takes more "
            "memory. Reinstall them with: pip install 'thinktree[local]'", clip(str(error), 200)
        )  # fmt: skip
        return False
    return True


def _quantised(checkpoint: Checkpoint, empty: Any, stop: threading.Event) -> Any:
    """From the prepared file. If there is none, one process makes it while any others wait."""
    from thinktree.engine import int8

    path = prepared.path_for(checkpoint.source, checkpoint.folder, *filter(None, [checkpoint.adapter]))
    int8.convert(empty)
    with prepared.locked(path, stop):
        if prepared.restore(empty, path):
            return empty
        network = _network(checkpoint, "auto")
        int8.quantise(network, checkpoint.source, stop)
        prepared.save(network, path)
        return network


def _network(checkpoint: Checkpoint, dtype: torch.dtype | str) -> Any:
    models: Any = transformers.AutoModelForCausalLM
    network, report = models.from_pretrained(
        checkpoint.folder, dtype=dtype, use_safetensors=True, output_loading_info=True, **networks.SAFE
    )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with noise
        raise ValueError(f"its weights lack {missing[0]}")
    if adapter := checkpoint.adapter:
        from peft import PeftModel

        if not (adapter / "adapter_model.safetensors").is_file():
            raise ValueError("it has no adapter_model.safetensors")
        network = PeftModel.from_pretrained(network, adapter, torch_device="cpu").merge_and_unload()
    return network.to(checkpoint.device).eval().requires_grad_(False)


def _runner(checkpoint: Checkpoint, network: Any, precision: str, stop: threading.Event) -> Runner:
    why = why_no_tree_mask(network)
    if not why:
        usual = network.config._attn_implementation
        try:
            runner = _packed(checkpoint, network, precision)
            _self_test(runner, 1e-3 if precision == "fp32" else 0.25, stop)
        except Exception as error:
            if out_of_memory(error) or isinstance(error, ThinktreeError):
                raise
            why = clip(str(error), 120)
            network.set_attn_implementation(usual)
        else:
            return runner
    log.warning(f"{checkpoint.source} cannot take the tree mask ({why}), so it runs in plain batches, which is slower.")
    return PlainRunner(network, checkpoint.positions)


def _packed(checkpoint: Checkpoint, network: Any, precision: str) -> PackedRunner:
    if precision == "int8":
        from thinktree.engine import fused

        if fused.suits(network):
            return fused.FusedRunner(network, checkpoint.positions, checkpoint.cache_bytes)
    return PackedRunner(
        network, checkpoint.positions, DTYPES[precision], cache_dtype(precision), checkpoint.cache_bytes
    )


class _Probe(TokenSequence):
    def positions(self) -> list[int]:
        return [len(self.tokens) - 1]

    def read(self, position: int, logits: Vector) -> None:
        self.logits = torch.tensor(logits)


@torch.inference_mode()
def _self_test(runner: PackedRunner, tolerance: float, stop: threading.Event) -> None:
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
