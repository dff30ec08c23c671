"""The Llama family in int8, as one program of the kernels: a pass calls nothing in torch."""

import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from thinktree.engine.int8 import Share
from thinktree.engine.kernels import ops
from thinktree.engine.kernels.program import Program, product, scratch_for
from thinktree.engine.kernels.simd import AHEAD, PANEL
from thinktree.engine.packed import Batch, PackedRunner
from thinktree.engine.sampling import Vector

_FAMILY = ("llama", "mistral", "qwen2", "qwen3", "smollm3")


def suits(network: Any) -> bool:
    config = network.config
    if config.model_type not in _FAMILY or config.hidden_act != "silu":
        return False
    layer = network.model.layers[0]
    aligned = layer.self_attn.head_dim % 32 == config.hidden_size % PANEL == config.intermediate_size % PANEL == 0
    return aligned and isinstance(layer.mlp.gate_proj, Share)


class FusedRunner(PackedRunner):
    def __init__(self, network: Any, positions: int, cache_bytes: int) -> None:
        super().__init__(network, positions, torch.float32, torch.float16, cache_bytes)
        self.draws = self.batch  # a sample reads no other's tokens, so a wide pass costs nothing extra
        config, body, head = network.config, network.model, network.get_output_embeddings()
        self._heads, self._width, self._channels = config.num_attention_heads, config.hidden_size, self._cache.shape[-1]
        self._x, self._attended = (
            torch.empty(self.batch, self._width),
            torch.empty(self.batch, self._heads * self._channels),
        )
        self._wide = torch.empty(self.batch, max(2 * config.intermediate_size, 3 * self._attended.shape[1]))
        self._scratch = scratch_for(self.batch, max(config.intermediate_size, self._width, self._attended.shape[1]))
        cos, sin = (
            table[0, :, : self._channels // 2] for table in body.rotary_emb(self._x, torch.arange(self.context)[None])
        )
        self._angles = torch.cat((cos, sin), 1)
        layers = [list(self._layer(layer, cache)) for layer, cache in zip(body.layers, self._cache, strict=True)]
        self._body_program = Program(*(step for layer in layers for step in layer))
        self._stops = np.cumsum([len(layer) for layer in layers]).tolist()
        self._logit_rows = torch.empty(self.batch, len(head.packed) * PANEL)
        self._head_program = Program(*self._product(self._x, head, self._logit_rows, **self._norm(body.norm)))
        self._embeddings, self._vocabulary = body.embed_tokens.weight.data, head.out_features

    def _layer(self, layer: Any, cache: Tensor) -> Iterator[dict[str, Any]]:
        attention, mlp, config, x, wide = layer.self_attn, layer.mlp, self.network.config, self._x, self._wide
        shape = {
            "source": wide,
            "width": attention.q_proj.whole.out_features,
            "cache": cache,
            "capacity": cache.shape[1],
        }
        shape |= {"heads": self._heads, "shared": len(cache) // 2, "channels": self._channels}
        norms = (
            {**self._norm(attention.q_norm), "key_gain": attention.k_norm.weight}
            if hasattr(attention, "q_norm")
            else {}
        )
        window = getattr(attention, "sliding_window", getattr(config, "sliding_window", None)) or 0
        yield from self._product(x, attention.q_proj.whole, wide, **self._norm(layer.input_layernorm))
        yield {
            "kind": ops.ROTATE,
            "angles": self._angles if getattr(attention, "use_rope", True) else 0,
            **shape,
            **norms,
        }
        yield {"kind": ops.ATTEND, "target": self._attended, "scale": attention.scaling, "window": window, **shape}
        yield from self._product(self._attended, attention.o_proj, x, adds=1)
        yield from self._product(x, mlp.gate_proj.whole, wide, **self._norm(layer.post_attention_layernorm))
        yield from self._product(wide, mlp.down_proj, x, kind=ops.GATE, adds=1)

    def _product(self, source: Tensor, linear: Any, target: Tensor, **more: Any) -> list[dict[str, Any]]:
        return product(source, linear.in_features, linear.packed, target, scratch=self._scratch, **more)

    def _norm(self, norm: Any) -> dict[str, Any]:
        return {"gain": norm.weight, "epsilon": norm.variance_epsilon}

    def _forward(self, batch: Batch, stop: threading.Event) -> None:
        """It copies a row at a time, or through numpy: a larger copy would wake torch's threads, which then spin."""
        views, start, rows = list[tuple[int, int]](), 0, len(batch.tokens)
        for path, new in batch.paths:
            views += [(start, length) for length in range(len(path) - new + 1, len(path) + 1)]
            start += len(path)
        nodes = np.concatenate(
            [*(path for path, _ in batch.paths), np.zeros(4 + AHEAD, np.intp)]
        )  # the kernel reads ahead
        for row, token in enumerate(batch.tokens):
            self._x[row] = self._embeddings[token]
        paths = self.trie.slot[nodes].astype(np.int64)
        self._body_program.run_pass(np.array(views, np.int64), paths, self._stops, lambda: self.check_wanted(stop))
        self._states.numpy()[self.trie.slot[batch.nodes]] = self._x.numpy()[:rows]

    def _logits(self, slots: Any) -> Vector:
        self._x.numpy()[: len(slots)] = self._states.numpy()[slots]
        self._head_program.run(len(slots))
        return self._logit_rows.numpy()[: len(slots), : self._vocabulary]
