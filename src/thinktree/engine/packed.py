"""Runs sequences as one packed sequence under a tree mask, computing only the tokens that the trie lacks."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from thinktree.engine.attention import TreePass
from thinktree.engine.networks import logits_of
from thinktree.engine.sampling import Vector
from thinktree.engine.scheduler import Runner
from thinktree.engine.sequence import Draw, TokenSequence
from thinktree.engine.trie import Indices, Trie

_CHUNK = 128  # slots swapped, or rows of logits made, at a time: it bounds the memory that either needs


@dataclass
class Batch:
    """What one forward pass computes."""

    tokens: list[int] = field(default_factory=list)  # to compute
    nodes: list[int] = field(default_factory=list)  # theirs
    paths: list[tuple[Indices, int]] = field(default_factory=list)  # each with how many of its last nodes are new
    ready: list[TokenSequence] = field(default_factory=list)  # all of whose tokens will then be computed
    pinned: int = 0


def _heads(config: Any) -> tuple[int, int]:
    """How many heads of keys a layer has, and their channels."""
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    return heads, getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads


def capacity_for(config: Any, dtype: torch.dtype, cache_dtype: torch.dtype, cache_bytes: int) -> int:
    """The tokens that a cache of so many bytes holds."""
    heads, channels = _heads(config)
    keys_and_values = config.num_hidden_layers * 2 * heads * channels * cache_dtype.itemsize
    return max(1, min(int(cache_bytes // (keys_and_values + config.hidden_size * dtype.itemsize)), 1 << 17))


class PackedRunner(Runner):
    def __init__(
        self, network: Any, positions: int, dtype: torch.dtype, cache_dtype: torch.dtype, cache_bytes: int
    ) -> None:
        super().__init__()
        self.network, self.positions, self._dtype = network, positions, dtype
        config = network.config.get_text_config()
        self._device = device = network.device
        heads, channels = _heads(config)
        width = network.get_output_embeddings().in_features
        capacity = capacity_for(config, dtype, cache_dtype, cache_bytes)
        self.context = min(positions, capacity)
        self.trie = Trie(capacity)
        shape = (config.num_hidden_layers, 2 * heads, capacity, channels)
        self._cache = torch.empty(shape, dtype=cache_dtype, device=device)
        # Final states are kept too, so that a prompt which is wholly cached needs no pass at all.
        self._states = torch.empty((capacity, width), dtype=dtype, device=device)
        # Every token of a pass is scored against every other sequence's, so on a CPU a wider pass soon stops paying.
        on_cpu = device.type == "cpu"
        self.batch = 128 if on_cpu else 2048
        self.draws = min(12 * torch.get_num_threads(), 32) if on_cpu else 256
        # A pass of fewer tokens than this mostly waits for its weights, so guessed tokens ride along cheaply.
        self.spare = 4 if on_cpu else 16

    @torch.inference_mode()
    def step(self, sequences: Sequence[TokenSequence], stop: threading.Event) -> None:
        if len(sequences) < self.spare:
            for sequence in sequences:
                if isinstance(sequence, Draw):
                    sequence.speculate()
        batch = self._next_batch(sequences)
        try:
            if batch.tokens:
                start = time.perf_counter()
                self._forward(batch, stop)
                self.stats.model_seconds += time.perf_counter() - start
                self.trie.filled[batch.nodes] = True
                self.stats.passes += 1
                self.stats.tokens += len(batch.tokens)
        except BaseException:
            self.trie.forget(batch.nodes if len(self.trie) else [])  # a failed gather has cleared it
            raise
        self._read(batch.ready)

    def _next_batch(self, sequences: Sequence[TokenSequence]) -> Batch:
        """First come, first served. A sequence that the cache cannot hold beside those before it waits for them."""
        trie, batch, draws = self.trie, Batch(), 0
        trie.begin()
        for sequence in sequences:
            if max(len(batch.tokens), len(self.active)) >= self.batch:
                break
            if isinstance(sequence, Draw):
                draws += 1
                if draws > self.draws:
                    continue
            if sequence.epoch != trie.epoch:
                sequence.path.clear()
            trie.follow(sequence.path, sequence.tokens)
            known = np.array(sequence.path, np.intp)
            pinned = batch.pinned + trie.unpinned(known)
            if pinned + len(sequence.tokens) - len(known) > trie.capacity:
                break
            trie.pin(known)
            new = sequence.tokens[len(known) : len(known) + self.batch - len(batch.tokens)]
            self.stats.evicted += trie.extend(sequence.path, new)
            sequence.epoch, batch.pinned = trie.epoch, pinned + len(new)
            self.active.append(sequence)
            if new:
                batch.tokens += new
                batch.nodes += sequence.path[len(known) :]
                batch.paths.append((np.concatenate((known, sequence.path[len(known) :])), len(new)))
            if len(sequence.path) == len(sequence.tokens):
                batch.ready.append(sequence)
        return batch

    def _gather(self) -> None:
        inner, outer = self.trie.gather()
        try:
            for start in range(0, len(inner), _CHUNK):
                pairs = np.stack((inner[start : start + _CHUNK], outer[start : start + _CHUNK]))
                source, target = self._tensor(pairs.ravel()), self._tensor(pairs[::-1].ravel())
                self._cache.index_copy_(2, target, self._cache.index_select(2, source))
                self._states[target] = self._states[source]
        except BaseException:
            self.trie.clear()  # half moved, so no slot can be trusted
            raise

    def _forward(self, batch: Batch, stop: threading.Event) -> None:
        self._gather()
        trie, row = self.trie, 0
        visible = np.zeros((len(batch.tokens), batch.pinned), bool)
        for path, new in batch.paths:
            visible[row : row + new, trie.slot[path]] = np.tri(new, len(path), len(path) - new, bool)
            row += new
        slots = self._tensor(trie.slot[batch.nodes])
        depths = self._tensor(trie.depth[trie.node[: batch.pinned]])
        tree = TreePass(self._cache, slots, self._tensor(visible), depths, self._dtype, lambda: self.check_wanted(stop))
        tokens, positions = self._tensor(np.array([batch.tokens])), depths[slots][None]
        output = self.network.base_model(input_ids=tokens, position_ids=positions, use_cache=False, tree=tree)
        if tree.layers != len(self._cache):
            raise NotImplementedError("not all of its layers are attention")
        self._states[slots] = output.last_hidden_state[0]

    def _logits(self, slots: Indices) -> Vector:
        return logits_of(self.network, self._states[self._tensor(slots)]).cpu().numpy()

    def _read(self, sequences: Sequence[TokenSequence]) -> None:
        """Make logits only where a sequence reads them, and once for all the sequences that read the same place."""
        readers: dict[int, list[tuple[TokenSequence, int]]] = defaultdict(list)
        for sequence in sequences:
            for position in sequence.positions():
                readers[sequence.path[position]].append((sequence, position))
        nodes = sorted(readers, key=self.trie.depth.__getitem__)
        size = min(_CHUNK, self.batch)
        for first in range(0, len(nodes), size):
            chunk, start = nodes[first : first + size], time.perf_counter()
            logits = self._logits(self.trie.slot[chunk])
            self.stats.model_seconds += time.perf_counter() - start
            for node, row in zip(chunk, logits, strict=True):
                for sequence, position in readers[node]:
                    sequence.read(position, row)

    def _tensor(self, array: np.ndarray[Any, Any]) -> Tensor:
        return torch.from_numpy(array).to(self._device)
