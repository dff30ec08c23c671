"""Linear layers in 8-bit integers on x86, through torch's FBGEMM kernel, with no calibration data.

Plain rounding ruins a language model, because a few input channels are far larger than the rest. So each block of
channels is first mixed by a Hadamard matrix, which spreads those out, and the weights are mixed to undo it. Each token
then gets its own scale, so that it does not depend on the other tokens in its pass.
"""

import ctypes
import math
import mmap
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from thinktree.models.local.threads import check

_BLOCK = 64
_SIBLINGS = (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"))  # read the same input, so run as one


def multiply(x: Tensor, packed: Any) -> Tensor:
    """The kernel: round `x`, which lies in [-1, 1], to 8 bits and multiply. `op` skips a slow check for tracing."""
    y: Tensor = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.op(x, 1 / 127, 128, packed)
    return y


class Int8Linear(nn.Module):
    def __init__(self, layers: Sequence[nn.Linear]) -> None:
        super().__init__()
        self.in_features = layers[0].in_features
        self._mix = _hadamard(math.gcd(self.in_features, _BLOCK))
        rounded = [self._round(rows) for layer in layers for rows in torch.split(layer.weight.detach(), 256)]
        integers, scales = (torch.cat(parts) for parts in zip(*rounded, strict=True))
        del rounded
        weight = torch._make_per_channel_quantized_tensor(
            integers, scales.double(), torch.zeros(len(scales), dtype=torch.long), 0
        )
        self.packed = torch.ops.quantized.linear_prepack(weight, None)
        biases = [torch.zeros(layer.out_features) if layer.bias is None else layer.bias.detach() for layer in layers]
        self._bias = torch.cat(biases).float() if any(layer.bias is not None for layer in layers) else None

    def forward(self, x: Tensor) -> Tensor:
        y, scales = self._product(x)
        return y.mul_(scales) if self._bias is None else y.mul_(scales).add_(self._bias)

    def add_to(self, total: Tensor, x: Tensor) -> None:
        total.addcmul_(*self._product(x))
        if self._bias is not None:
            total.add_(self._bias)

    def _product(self, x: Tensor) -> tuple[Tensor, Tensor]:
        x = self._mixed(x)
        scales = x.abs().amax(-1, keepdim=True).clamp_(min=1e-20)
        return multiply(x.div_(scales), self.packed), scales

    def _mixed(self, x: Tensor) -> Tensor:
        return (x.reshape(-1, len(self._mix)) @ self._mix).view(x.shape)

    def _round(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """AVX2 adds the products of two neighbouring channels in 16 bits, so their weights must not sum past 128."""
        rows = self._mixed(rows.float())
        top = torch.maximum(rows.abs().amax(1), (rows[:, 0::2] + rows[:, 1::2]).abs_().amax(1))
        scales = top.clamp_(min=1e-20) / 127
        return rows.div_(scales[:, None]).round_().to(torch.int8), scales


class Share(nn.Module):
    """One of several layers that run as one. The first to be called computes the outputs of all."""

    def __init__(
        self, whole: Int8Linear, sizes: list[int], index: int, pending: dict[int, tuple[Tensor, Tensor]]
    ) -> None:
        super().__init__()
        self.whole, self._sizes, self._index = whole, sizes, index
        self._pending = pending  # inputs and outputs that have yet to be collected, common to the siblings

    def forward(self, x: Tensor) -> Tensor:
        if self._index not in self._pending or self._pending[self._index][0] is not x:
            self._pending.update(enumerate((x, y) for y in self.whole(x).split(self._sizes, -1)))
        return self._pending.pop(self._index)[1]


def available() -> bool:
    """Whether this build of torch has the kernel, and it multiplies correctly on this CPU."""
    if torch.backends.quantized.engine not in ("x86", "fbgemm"):
        return False
    layer = nn.Linear(_BLOCK, _BLOCK, bias=False, device="meta")
    x = torch.randn(_BLOCK, _BLOCK, generator=torch.Generator().manual_seed(0))
    layer.weight = nn.Parameter(x, requires_grad=False)
    _silence_deprecation()
    try:
        return bool(torch.dist(Int8Linear([layer])(x), x @ x.T) < 0.03 * (x @ x.T).norm())
    except (AttributeError, RuntimeError):
        return False


def quantise(network: Any, stop: threading.Event) -> None:
    """Replace the linear layers, freeing each as it goes. The embeddings stay as stored; the rest becomes fp32."""

    def replace(parent: nn.Module, names: Sequence[str]) -> None:
        check(stop)
        layers = [getattr(parent, name) for name in names]
        whole, sizes = Int8Linear(layers), [layer.out_features for layer in layers]
        pending: dict[int, tuple[Tensor, Tensor]] = {}
        for index, name in enumerate(names):
            setattr(parent, name, Share(whole, sizes, index, pending) if len(names) > 1 else whole)
        for layer in layers:
            if users[layer.weight.data_ptr()] == 1:
                _release(layer.weight)

    _silence_deprecation()
    users = Counter(weight.data_ptr() for _, weight in network.named_parameters(remove_duplicate=False))
    groups = [(parent, names) for parent in network.modules() for names in _groups(parent)]
    with ThreadPoolExecutor(min(4, torch.get_num_threads())) as pool:  # packing a layer uses one core
        list(pool.map(lambda group: replace(*group), groups))
    embeddings = network.get_input_embeddings()
    stored, embeddings.weight = embeddings.weight, None
    network.float()
    embeddings.weight = stored
    embeddings.register_forward_hook(lambda module, inputs, output: output.float())


def _groups(parent: nn.Module) -> list[Sequence[str]]:
    linear = {
        name for name, child in parent.named_children() if type(child) is nn.Linear and child.in_features % 2 == 0
    }
    fused = [names for names in _SIBLINGS if linear.issuperset(names)]
    return [*fused, *([name] for name in sorted(linear.difference(*fused)))]


def _release(weight: Tensor) -> None:
    """Give back the pages of a weight that is never read again. They map a file that other weights keep open."""
    if sys.platform == "linux" and weight.is_contiguous():
        start = -(-weight.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
        length = (weight.data_ptr() + weight.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
        if length > 0:
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_DONTNEED)


def _silence_deprecation() -> None:
    warnings.filterwarnings("ignore", message=".*quantized tensor creation functions")


@cache
def _hadamard(size: int) -> Tensor:
    """Orthogonal and symmetric, so its own inverse."""
    if size == 1:
        return torch.ones(1, 1)
    return torch.kron(torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / math.sqrt(2), _hadamard(size // 2))
