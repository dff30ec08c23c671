"""Runs many token sequences as one, under a tree mask, so that what they share is computed once. Gradients flow."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

Tokens = tuple[int, ...]


class Pack:
    """A trie of sequences, with its tokens in the order they came."""

    def __init__(self) -> None:
        self._places: dict[tuple[int, int], int] = {}  # by the parent's place, and the token

    def __len__(self) -> int:
        return len(self._places)

    def add(self, tokens: Tokens) -> list[int]:
        """The places of a sequence's tokens."""
        path = [-1]
        for token in tokens:
            path.append(self._places.setdefault((path[-1], token), len(self._places)))
        return path[1:]

    def run(self, backbone: Any) -> Tensor:
        """The final state at every place."""
        visible = np.eye(len(self), dtype=bool)
        for (parent, _), place in self._places.items():
            if parent >= 0:
                visible[place] |= visible[parent]
        seen = torch.from_numpy(visible).to(backbone.device)
        mask = torch.where(seen, 0.0, torch.finfo(backbone.dtype).min).to(backbone.dtype)
        states: Tensor = backbone(
            input_ids=torch.tensor([[token for _, token in self._places]], device=backbone.device),
            position_ids=seen.sum(1)[None] - 1,
            attention_mask=mask[None, None],
            use_cache=False,
        ).last_hidden_state[0]
        return states


class Packer:
    """Reads a causal network's final states: packed where that gives the same states, else one sequence a pass."""

    def __init__(self, backbone: Any) -> None:
        self._backbone = backbone
        self._room = 1024 if backbone.device.type == "cpu" else 4096  # the mask costs the square of a pass's tokens
        self._window = getattr(backbone.config.get_text_config(), "sliding_window", None) or np.inf
        self.packs = self._proven()
        self.passes = self.tokens = 0

    def states(self, sequences: Sequence[Tokens], last: Sequence[int]) -> list[Tensor]:
        """For each sequence, the states of its `last` so many tokens."""
        found: dict[int, Tensor] = {}
        for pack, paths in self._split(sequences):
            states = pack.run(self._backbone) if len(paths) > 1 else self._alone(sequences[next(iter(paths))])
            places = [place for at, path in paths.items() for place in path[-last[at] :]]
            found.update(zip(paths, torch.split(states[places], [last[at] for at in paths]), strict=True))
            self.passes, self.tokens = self.passes + 1, self.tokens + len(pack)
        return [found[at] for at in range(len(sequences))]

    def _split(self, sequences: Sequence[Tokens]) -> Iterator[tuple[Pack, dict[int, list[int]]]]:
        pack, paths = Pack(), dict[int, list[int]]()
        for at in sorted(range(len(sequences)), key=sequences.__getitem__):  # so that neighbours share the most
            if not self.packs or len(sequences[at]) > self._window:
                alone = Pack()
                yield alone, {at: alone.add(sequences[at])}
                continue
            paths[at] = pack.add(sequences[at])
            if len(pack) >= self._room:
                yield pack, paths
                pack, paths = Pack(), {}
        if paths:
            yield pack, paths

    def _alone(self, tokens: Tokens) -> Tensor:
        ids = torch.tensor([tokens], device=self._backbone.device)
        states: Tensor = self._backbone(input_ids=ids, use_cache=False).last_hidden_state[0]
        return states

    @torch.no_grad()
    def _proven(self) -> bool:
        pack, branch = Pack(), (11, 12, 21, 22)
        pack.add((11, 12, 13, 14, 15))
        path = pack.add(branch)
        with contextlib.suppress(RuntimeError, ValueError, TypeError, IndexError):  # it takes no such mask
            packed, alone = pack.run(self._backbone)[path[-1]].float(), self._alone(branch)[-1].float()
            tolerance = 1e-3 if self._backbone.dtype == torch.float32 else 0.05
            return bool(torch.dist(packed, alone) <= tolerance * alone.norm())
        return False
