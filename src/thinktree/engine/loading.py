"""From a blueprint to a running engine."""

import logging
import threading
from typing import Any

import torch
import transformers

from thinktree.core.errors import InputError, ThinktreeError
from thinktree.core.text import clip
from thinktree.engine import attention, networks, prepared
from thinktree.engine.blueprint import DTYPES, Blueprint, bytes_needed, cache_dtype, obstacle, skeleton
from thinktree.engine.engine import Engine
from thinktree.engine.packed import PackedRunner
from thinktree.engine.plain import PlainRunner
from thinktree.engine.sampling import Vector
from thinktree.engine.scheduler import Runner, out_of_memory
from thinktree.engine.sequence import TokenSequence
from thinktree.engine.threads import check

log = logging.getLogger("thinktree")


def load(plan: Blueprint, stop: threading.Event) -> Engine:
    with networks.loading(plan.source, "causal chat model"):
        empty, precision = skeleton(plan.config), plan.precision
        if precision == "int8" and (obstacle(empty) or not _kernels_work()):  # odd layers may reach into their weights
            precision = "fp32"
        networks.check_room(plan.source, bytes_needed(empty, precision), plan.device)
        check(stop)
        network = _quantised(plan, empty, stop) if precision == "int8" else _network(plan, DTYPES[precision])
        has_own = (plan.folder / "generation_config.json").is_file()
        own: Any = transformers.GenerationConfig.from_pretrained(plan.folder) if has_own else network.generation_config
        ends = {
            plan.tokenizer.inner.eos_token_id,
            *(listed if isinstance(listed := own.eos_token_id, list) else [listed]),
        }
        check(stop)
        runner = _runner(plan, network, precision, stop)
        return Engine(plan.tokenizer, runner, ends - {None}, precision, (own.top_p or 1, own.min_p or 0))


def _kernels_work() -> bool:
    try:
        from thinktree.engine import int8

        int8.prove()
    except Exception as error:
        log.warning(
            "The int8 kernels cannot be used here (%s), so the model runs in fp32, which is slower and takes more "
            "memory. Reinstall them with: pip install 'thinktree[local]'", clip(str(error), 200)
        )  # fmt: skip
        return False
    return True


def _quantised(plan: Blueprint, empty: Any, stop: threading.Event) -> Any:
    """From the prepared file. If there is none, one process makes it while any others wait."""
    from thinktree.engine import int8

    path = prepared.path_for(plan.source, plan.folder, *filter(None, [plan.adapter]))
    int8.convert(empty)
    with prepared.turn(path, stop):
        if prepared.restore(empty, path):
            return empty
        network = _network(plan, "auto")
        int8.quantise(network, plan.source, stop)
        prepared.save(network, path)
        return network


def _network(plan: Blueprint, dtype: torch.dtype | str) -> Any:
    models: Any = transformers.AutoModelForCausalLM
    network, report = models.from_pretrained(
        plan.folder, dtype=dtype, use_safetensors=True, output_loading_info=True, **networks.SAFE
    )
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with noise
        raise ValueError(f"its weights lack {missing[0]}")
    if adapter := plan.adapter:
        from peft import PeftModel

        if not (adapter / "adapter_model.safetensors").is_file():
            raise ValueError("it has no adapter_model.safetensors")
        network = PeftModel.from_pretrained(network, adapter, torch_device="cpu").merge_and_unload()
    return network.to(plan.device).eval().requires_grad_(False)


def _runner(plan: Blueprint, network: Any, precision: str, stop: threading.Event) -> Runner:
    if not (why := obstacle(network)):
        usual = network.config._attn_implementation
        try:
            runner = _packed(plan, network, precision)
            _prove(runner, 1e-3 if precision == "fp32" else 0.25, stop)
        except Exception as error:
            if out_of_memory(error) or isinstance(error, ThinktreeError):
                raise
            why = clip(str(error), 120)
            network.set_attn_implementation(usual)
        else:
            return runner
    log.warning(f"{plan.source} cannot take the tree mask ({why}), so it runs in plain batches, which is slower.")
    return PlainRunner(network, plan.positions)


def _packed(plan: Blueprint, network: Any, precision: str) -> PackedRunner:
    if precision == "int8":
        from thinktree.engine import fused

        if fused.suits(network):
            return fused.FusedRunner(network, plan.positions, plan.room)
    return PackedRunner(network, plan.positions, DTYPES[precision], cache_dtype(precision), plan.room)


class _Probe(TokenSequence):
    def positions(self) -> list[int]:
        return [len(self.tokens) - 1]

    def read(self, position: int, logits: Vector) -> None:
        self.logits = torch.tensor(logits)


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
