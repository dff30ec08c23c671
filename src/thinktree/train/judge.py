"""A judge learns to rank: the Bradley-Terry loss, over all the pairs of a packed batch."""

import bisect
import functools
import itertools
import math
import os
import random
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import torch

from thinktree.models.scorer.network import RewardNetwork
from thinktree.models.scorer.packing import Pack
from thinktree.train import measures
from thinktree.train.labels import Label, Split
from thinktree.train.learner import Batch, Learner, adapted
from thinktree.train.options import Options

REMEMBERED = 1000  # of each level: misjudged bad states, and whether the latest were misjudged
SIBLINGS = 4  # drawn with a good state
FEWEST_GOOD = 10  # that a level's AUC needs to count as much as the others'


class Example(NamedTuple):
    texts: tuple[str, ...]
    value: float
    level: int
    weight: int  # how often it occurs, and so how often a search will meet it
    parent: str = ""


class Drawn(NamedTuple):
    text: str
    value: float
    place: int | None  # in its level's `bad`; None for a good state


def examples(labels: Iterable[Label], by_depth: bool) -> list[Example]:
    """One for each distinct state."""
    same: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        same[label.state.key].append(label)
    found = []
    for group in same.values():
        state = group[0].state
        value = fmean(label.value for label in group)
        level = len(state.steps) if by_depth else 0
        parent = state.parent.key if state.parent else ""
        found.append(Example(state.texts, value, level, len(group), parent))
    return found


def choices(some: Sequence[Example]) -> list[list[int]]:
    """The places of each set of siblings that differ in value: the choices that a search must get right."""
    families = defaultdict(list)
    for at, example in enumerate(some):
        families[example.parent].append(at)
    return [places for parent, places in families.items() if parent and len({some[at].value for at in places}) > 1]


def is_stepwise(some: Sequence[Example]) -> bool:
    """Whether the labels are of choices between steps, rather than of whole solutions that share few steps."""
    compared = sum(some[at].value > 0 for places in choices(some) for at in places)
    return 2 * compared >= sum(example.value > 0 for example in some)


class Level:
    """States that a search would compare: those of one depth, or all of them."""

    def __init__(self, members: Sequence[Example], memory: dict[str, Any]) -> None:
        self.good = [example for example in members if example.value > 0]
        self.bad = [example for example in members if example.value < 1]
        self.hard: list[int] = memory.setdefault("hard", [])  # places in `bad`
        self.missed: list[bool] = memory.setdefault("missed", [True])  # for each bad state drawn lately
        self._good_weights = list(itertools.accumulate(example.weight for example in self.good))
        self._bad_weights = list(itertools.accumulate(example.weight for example in self.bad))
        self._children = defaultdict(list)
        for at, example in enumerate(self.bad):
            self._children[example.parent].append(at)
        self._sorted = sorted((text, at) for at, example in enumerate(self.bad) for text in example.texts)

    def draw(self, chance: random.Random, others: bool) -> list[Drawn]:
        """A good state, a near miss and, with `others`, a random and a hard state."""
        (good,) = chance.choices(self.good, cum_weights=self._good_weights)
        text = chance.choice(good.texts)
        bad = [self._near_miss(text, chance)]
        if others:
            places = chance.choices(range(len(self.bad)), cum_weights=self._bad_weights)
            if self.hard:
                places.append(chance.choice(self.hard))
            bad += [(chance.choice(self.bad[at].texts), at) for at in places]
        return [Drawn(text, good.value, None), *(Drawn(words, self.bad[at].value, at) for words, at in bad)]

    def draw_siblings(self, chance: random.Random) -> list[Drawn]:
        """A good state and a few worse siblings, or a random bad state if it has none."""
        good = chance.choice(self.good)
        worse = [at for at in self._children[good.parent] if self.bad[at].value < good.value]
        places = chance.sample(worse, min(len(worse), SIBLINGS)) or [chance.randrange(len(self.bad))]
        bad = [Drawn(self.bad[at].texts[0], self.bad[at].value, at) for at in places]
        return [Drawn(good.texts[0], good.value, None), *bad]

    def _near_miss(self, text: str, chance: random.Random) -> tuple[str, int]:
        """A bad state that opens with as many of the same words as any: hard to tell apart, and cheap in a pack."""
        at = bisect.bisect_left(self._sorted, (text,))
        around = [other for other, _ in self._sorted[max(at - 1, 0) : at + 2] if other != text]
        shared = max((os.path.commonprefix([text, other]) for other in around), key=len, default="")  # noqa: RUF071
        opening = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
        first = bisect.bisect_left(self._sorted, (opening,))
        end = bisect.bisect_left(self._sorted, (opening + "\U0010ffff",))
        return self._sorted[chance.randrange(first, max(end, first + 1))]


class JudgeLearner(Learner):
    def __init__(self, split: Split, options: Options, by_depth: bool, memory: dict[str, Any]) -> None:
        self._rewards = RewardNetwork(*adapted(options, judge=True))
        self.network = self._rewards.network
        self.dropout = self._rewards.dropout
        self.memory = memory
        self._encode = functools.lru_cache(maxsize=200_000 if by_depth else 10_000)(self._rewards.encode)
        self._batch_tokens = options.batch_tokens or 0
        self._short = by_depth
        self.stops_early = not by_depth  # a judge of wordings can stay level for long, and then rise
        self._stepwise = not by_depth and is_stepwise(examples(split.training, False))
        by_depth |= self._stepwise
        self._validation = examples(split.validation, by_depth)
        self._shared = examples(split.shared, by_depth)
        self._levels = self._levels_of(examples(split.training, by_depth))
        if not self._levels:  # no depth has both good and bad states
            self._levels = self._levels_of(examples(split.training, by_depth=False))

    def _levels_of(self, training: list[Example]) -> list[Level]:
        remembered = self.memory.setdefault("levels", {})
        levels = []
        for depth in sorted({example.level for example in training}):
            members = [example for example in training if example.level == depth]
            levels.append(Level(members, remembered.setdefault(str(depth), {})))
        return [level for level in levels if level.good and level.bad]

    def batch(self, chance: random.Random) -> Batch:
        # A search must get through every level, so half the draws are shared equally. The rest go where errors are.
        errors = [fmean(level.missed) for level in self._levels]
        shares = [error + (fmean(errors) or 1) for error in errors]
        pack = Pack()
        drawn: list[tuple[Level, Drawn]] = []
        groups = 0
        while groups < 2 or (len(pack) < self._batch_tokens and groups < self._batch_tokens // 4):
            (level,) = chance.choices(self._levels, shares)
            others = self._short or chance.random() < 0.25
            group = level.draw_siblings(chance) if self._stepwise else level.draw(chance, others)
            for state in group:
                drawn.append((level, state))
                pack.add(self._encode(state.text))
            groups += 1
        rewards = self._rewards.rewards([self._encode(state.text) for _, state in drawn])
        values = torch.tensor([state.value for _, state in drawn], device=rewards.device)
        weights = (values[:, None] - values).clamp(min=0)
        if self._stepwise:  # pairs of two depths would teach the depth, and early steps have the smallest shares
            levels = torch.tensor([self._levels.index(level) for level, _ in drawn], device=rewards.device)
            weights = (weights > 0) * (levels[:, None] == levels).float()
        losses = -torch.nn.functional.logsigmoid(rewards[:, None] - rewards)
        loss = (weights * losses).sum() / weights.sum().clamp(min=1e-6)
        self._remember_hard(drawn, rewards.tolist())
        good = sum(len(level.good) for level in self._levels)
        return Batch(loss, len(pack), groups / good)

    def _remember_hard(self, drawn: Sequence[tuple[Level, Drawn]], rewards: list[float]) -> None:
        """A bad state that outranks a quarter of the good ones comes up again."""
        good = sorted(reward for reward, (_, state) in zip(rewards, drawn, strict=True) if state.place is None)
        for reward, (level, state) in zip(rewards, drawn, strict=True):
            if state.place is None:
                continue
            missed = reward > good[len(good) // 4]
            level.missed.append(missed)
            if missed and state.place not in level.hard:
                level.hard.append(state.place)
            del level.hard[:-REMEMBERED], level.missed[:-REMEMBERED]

    @torch.no_grad()
    def validate(self, seconds: float) -> dict[str, Any]:
        rewards = self._validation_rewards(seconds)
        held = self._validation[: len(rewards)]
        if not math.isfinite(sum(rewards)):
            return {"auc": 0.0, "states": len(held)}
        values = [example.value for example in held]
        by_depth = _auc_by_depth(rewards, held)
        auc = fmean(by_depth.values()) if by_depth else measures.auc(rewards, values)
        slope, offset = measures.calibration(rewards, values)
        point = {
            "auc": 0.5 if auc is None else round(auc, 4),
            "auc_by_depth": by_depth,
            "states": len(held),
            "slope": slope,
            "offset": offset,
        }
        among_siblings = None if self._short else _auc_among_siblings(rewards, held)
        if among_siblings is not None:
            point["auc_siblings"] = among_siblings
            if self._stepwise:
                point["auc"] = among_siblings
        shared = self._shared[: len(held)]
        if _has_enough_good(shared):
            on_shared = measures.auc(self._mean_rewards(shared), [example.value for example in shared])
            if on_shared is not None:
                point["auc_shared"] = round(on_shared, 4)
        return point

    def _validation_rewards(self, seconds: float) -> list[float]:
        """Of the first validation states. The first call settles how many."""
        deadline = time.monotonic() + seconds
        held = self._validation[: self.memory.get("validated")]
        size = 64 if self._short else 8
        rewards: list[float] = []
        for first in range(0, len(held), size):
            rewards += self._mean_rewards(held[first : first + size])
            late = "validated" not in self.memory and time.monotonic() > deadline
            if late and len({example.value for example in held[: len(rewards)]}) > 1:
                break
        self.memory["validated"] = len(rewards)
        return rewards

    def _mean_rewards(self, some: Sequence[Example]) -> list[float]:
        flat = iter(self._rewards.rewards([self._encode(text) for example in some for text in example.texts]).tolist())
        return [fmean(itertools.islice(flat, len(example.texts))) for example in some]


def _has_enough_good(some: Sequence[Example]) -> bool:
    return sum(example.value > 0 for example in some) >= FEWEST_GOOD


def _auc_at(places: Sequence[int], rewards: Sequence[float], held: Sequence[Example]) -> float | None:
    return measures.auc([rewards[at] for at in places], [held[at].value for at in places])


def _auc_by_depth(rewards: Sequence[float], held: Sequence[Example]) -> dict[str, float]:
    found = {}
    for depth in sorted({example.level for example in held} - {0}):
        places = [at for at, example in enumerate(held) if example.level == depth]
        auc = _auc_at(places, rewards, held)
        if auc is not None and _has_enough_good([held[at] for at in places]):
            found[str(depth)] = round(auc, 4)
    return found


def _auc_among_siblings(rewards: Sequence[float], held: Sequence[Example]) -> float | None:
    each = [_auc_at(places, rewards, held) or 0 for places in choices(held)]
    return round(fmean(each), 4) if each else None
