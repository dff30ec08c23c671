"""The layers of the Llama family in int8, written out in few operations.

In a decoding step, every small operation runs on a cache that the weights have just swept, so their number matters.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from thinktree.models.local.attention import TreePass
from thinktree.models.local.int8 import Int8Linear, Share

_FAMILY = ("llama", "mistral", "qwen2")


class _Layer:
    def __init__(self, layer: Any, config: Any) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self.norms = layer.input_layernorm.weight.data, layer.post_attention_layernorm.weight.data
        self.qkv, self.out = attention.q_proj.whole, attention.o_proj
        self.gate_up, self.down = mlp.gate_proj.whole, mlp.down_proj
        self.scale = attention.scaling
        self.window = getattr(attention, "sliding_window", getattr(config, "sliding_window", None))


class Stack:
    def __init__(self, network: Any) -> None:
        config, self._body = network.config, network.model
        self._layers = [_Layer(layer, config) for layer in self._body.layers]
        self._heads, self._shared, self._epsilon = (
            config.num_attention_heads,
            config.num_key_value_heads,
            config.rms_norm_eps,
        )

    def __call__(self, tokens: Tensor, positions: Tensor, tree: TreePass) -> Tensor:
        x = self._body.embed_tokens(tokens[0])
        cos, sin = (table[0] for table in self._body.rotary_emb(x, positions))
        heads, turned, channels = self._heads, self._heads + self._shared, cos.shape[-1]
        sin[:, : channels // 2].neg_()
        for layer in self._layers:
            qkv = self._normed(layer.qkv, x, layer.norms[0]).view(len(x), -1, channels).transpose(0, 1)
            qk = qkv[:turned]
            rolled = qk.roll(channels // 2, -1)
            qk.mul_(cos).addcmul_(rolled, sin)
            attended = tree.attend(qkv[:heads], qkv[heads:], layer.scale, layer.window)
            layer.out.add_to(x, attended.view(len(x), -1))
            gate, up = self._normed(layer.gate_up, x, layer.norms[1]).chunk(2, -1)
            layer.down.add_to(x, nn.functional.silu(gate).mul_(up))
        states: Tensor = self._body.norm(x)
        return states

    def _normed(self, linear: Int8Linear, x: Tensor, gain: Tensor) -> Tensor:
        return linear.forward(torch.rms_norm(x, gain.shape, gain, self._epsilon))


def stack(network: Any) -> Callable[[Tensor, Tensor, TreePass], Tensor] | None:
    """The short form of the network, if it has one."""
    if network.config.model_type not in _FAMILY or network.config.hidden_act != "silu":
        return None
    return Stack(network) if isinstance(network.model.layers[0].mlp.gate_proj, Share) else None
