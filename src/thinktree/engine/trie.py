"""Which tokens are in the key-value cache, and where. It holds no tensors."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]

ROOT = -1


class Trie:
    """One node for each cached token, under the node of the token before it. Each node owns one slot of the cache.

    Nodes keep their numbers while their slots move: `gather` brings the tokens that a pass reads to the front of the
    cache, so that attention reads one plain slice, however scattered the tree.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.epoch = 0  # goes up whenever nodes are forgotten
        self.slot = np.arange(capacity)  # by node
        self.node = np.arange(capacity)  # by slot
        self.depth = np.zeros(capacity, np.intp)
        self.filled = np.zeros(capacity, bool)  # its slot has been computed
        self._used = np.full(capacity, -1)  # the last pass that read it; -1 is free
        self._pass = 0
        self._children: dict[tuple[int, int], int] = {}  # by parent and token
        self._keys: dict[int, tuple[int, int]] = {}
        self._free = list(reversed(range(capacity)))  # low slots first: memory that is never touched costs nothing

    def __len__(self) -> int:
        return len(self._children)

    def begin(self) -> None:
        """Start a pass, with nothing pinned."""
        self._pass += 1

    def follow(self, path: list[int], tokens: Sequence[int]) -> None:
        """Lengthen the path for as long as its tokens are known."""
        node = path[-1] if path else ROOT
        for index in range(len(path), len(tokens)):
            node = self._children.get((node, tokens[index]), ROOT)
            if node == ROOT:
                return
            path.append(node)

    def unpinned(self, path: Indices) -> int:
        return int(np.count_nonzero(self._used[path] != self._pass))

    def pin(self, path: Indices) -> None:
        self._used[path] = self._pass

    def extend(self, path: list[int], tokens: Sequence[int]) -> int:
        """Add pinned nodes to the end of a pinned path. Returns how many others were evicted to make room."""
        short = len(tokens) - len(self._free)
        evicted = self._evict(max(short, self.capacity // 128)) if short > 0 else 0
        for token in tokens:
            key, node = (path[-1] if path else ROOT, token), self._free.pop()
            self._children[key], self._keys[node] = node, key
            self.depth[node], self._used[node] = len(path), self._pass
            path.append(node)
        return evicted

    def gather(self) -> tuple[Indices, Indices]:
        """Swap the pinned nodes into the first slots. Returns the pairs of slots whose contents must be swapped too."""
        pinned = self._used[self.node] == self._pass
        count = np.count_nonzero(pinned)
        inner, outer = np.flatnonzero(~pinned[:count]), count + np.flatnonzero(pinned[count:])
        self.node[inner], self.node[outer] = self.node[outer], self.node[inner]
        self.slot[self.node[inner]], self.slot[self.node[outer]] = inner, outer
        matters = self.filled[self.node[inner]] | self.filled[self.node[outer]]
        return inner[matters], outer[matters]

    def forget(self, nodes: Sequence[int]) -> None:
        """Drop nodes, which must include all their descendants."""
        for node in nodes:
            del self._children[self._keys.pop(node)]
            self._used[node], self.filled[node] = -1, False
        self._free += reversed(nodes)
        self.epoch += 1

    def clear(self) -> None:
        self.forget(sorted(self._keys, key=self.slot.__getitem__))

    def _evict(self, count: int) -> int:
        """Least recently used first. A node is never older than its children, so ties go to the deepest."""
        idle = np.flatnonzero((self._used >= 0) & (self._used < self._pass))
        victims = idle[np.lexsort((-self.depth[idle], self._used[idle]))[:count]]
        self.forget(victims.tolist())
        return len(victims)
