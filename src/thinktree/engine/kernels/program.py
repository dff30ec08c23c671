"""Lists of operations, and the threads that run them."""

import functools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from thinktree.engine.kernels import ops
from thinktree.engine.kernels.simd import AMX, AMX_TOKENS, BLOCK, PANEL, PANEL_HEAD, ROW_HEAD

Integers = NDArray[np.int64]

_NO_PATHS = np.zeros(1, np.int64)


class Program:
    """Operations see tensors by address, so a program keeps them alive."""

    def __init__(self, *steps: dict[str, Any]) -> None:
        self._steps = steps
        values = ([step.get(name, 0) for name in ops.OP.names or ()] for step in steps)
        self.ops = np.array([tuple(map(_address, some)) for some in values], ops.OP)

    def run(self, rows: int) -> None:
        self.run_pass(np.empty((rows, 2), np.int64), _NO_PATHS, [len(self.ops)], lambda: None)

    def run_pass(self, views: Integers, paths: Integers, stops: Sequence[int], check: Callable[[], None]) -> None:
        """`check` is called before each stretch of operations up to a stop, and may raise to abandon the pass."""
        counters, threads, ticket = np.zeros(ops.ABORT + 1, np.int64), torch.get_num_threads(), -1
        shared = (views, paths, counters, threads)
        helpers = [
            _pool(os.getpid()).submit(ops.work, self.ops, len(self.ops), *shared, -1) for _ in range(threads - 1)
        ]
        try:
            for stop in stops:
                check()
                ticket = ops.work(self.ops, stop, *shared, ticket)
        except BaseException:
            counters[ops.ABORT] = 1
            wait(helpers)  # one may be in the middle of a task
            raise


def product(
    source: torch.Tensor, width: int, weights: torch.Tensor, target: torch.Tensor, **more: Any
) -> list[dict[str, Any]]:
    """The two operations of a linear layer: round the inputs into `scratch`, then multiply."""
    scratch, adds = more.pop("scratch"), more.pop("adds", 0)
    return [
        {"kind": ops.ROUND, "source": source, "target": scratch, "width": width} | more,
        {
            "kind": ops.MULTIPLY,
            "source": scratch,
            "target": target,
            "width": width,
            "weights": weights,
            "panels": len(weights),
            "adds": adds,
            "amx": AMX,
        },
    ]


def scratch_for(rows: int, width: int) -> torch.Tensor:
    return torch.empty((rows + AMX_TOKENS, ROW_HEAD + _padded(width)), dtype=torch.uint8)


def panels_for(outputs: int, width: int) -> tuple[int, int]:
    """The shape, in bytes, of a layer's packed weights."""
    return -(-outputs // PANEL), PANEL_HEAD + PANEL * _padded(width)


def pack(weight: torch.Tensor, bias: torch.Tensor, target: torch.Tensor) -> None:
    """Rounds rows of weights into panels."""
    short = -len(weight) % PANEL
    weight = torch.nn.functional.pad(weight, (0, 0, 0, short)) if short else weight
    step = {
        "kind": ops.PACK,
        "source": weight.float().contiguous(),
        "gain": torch.nn.functional.pad(bias.float(), (0, short)),
    }
    Program(step | {"target": target, "width": weight.shape[1], "panels": len(weight) // PANEL}).run(0)


def _padded(width: int) -> int:
    return -(-width // BLOCK) * BLOCK


def _address(value: Any) -> Any:
    return value.data_ptr() if isinstance(value, torch.Tensor) else value


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """By process, since threads do not survive a fork."""
    return ThreadPoolExecutor(os.cpu_count(), "thinktree-kernel")
