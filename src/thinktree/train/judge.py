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
from thinktree.models.scorer.packing import Pack, Tokens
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


def examples(labels: Iterable[Label], by_depth: bool) -> list[Example]:
    """One for each distinct state."""
    same: dict[str, list[Label]] = defaultdict(list)
    for label in labels:
        same[label.state.key].append(label)
    found = []
    for own in same.values():
        state, value = own[0].state, fmean(label.value for label in own)
        parent = state.parent.key if state.parent else ""
        found.append(Example(state.texts, value, len(state.steps) * by_depth, len(own), parent))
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

    def draw(self, chance: random.Random, others: bool) -> list[tuple[str, float, int | None]]:
        """Text, value and place in `bad`: a good state, a near miss and, with `others`, a random and a hard state."""
        (good,) = chance.choices(self.good, cum_weights=self._good_weights)
        text = chance.choice(good.texts)
        bad = [self._near(text, chance)]
        if others:
            places = chance.choices(range(len(self.bad)), cum_weights=self._bad_weights)
            places += [chance.choice(self.hard)] if self.hard else []
            bad += [(chance.choice(self.bad[at].texts), at) for at in places]
        return [(text, good.value, None), *((words, self.bad[at].value, at) for words, at in bad)]

    def draw_siblings(self, chance: random.Random) -> list[tuple[str, float, int | None]]:
        """As `draw`: a good state and a few worse siblings, or a random bad state if it has none."""
        good = chance.choice(self.good)
        worse = [at for at in self._children[good.parent] if self.bad[at].value < good.value]
        places = chance.sample(worse, min(len(worse), SIBLINGS)) or [chance.randrange(len(self.bad))]
        return [(good.texts[0], good.value, None), *((self.bad[at].texts[0], self.bad[at].value, at) for at in places)]

    def _near(self, text: str, chance: random.Random) -> tuple[str, int]:
        """A bad state that opens with as many of the same words as any: hard to tell apart, and cheap in a pack."""
        at = bisect.bisect_left(self._sorted, (text,))
        around = [other for other, _ in self._sorted[max(at - 1, 0) : at + 2] if other != text]
        shared = max((os.path.commonprefix([text, other]) for other in around), key=len, default="")  # noqa: RUF071
        opening = shared[: max(shared.rfind(" "), shared.rfind("\n")) + 1]
        first, end = (bisect.bisect_left(self._sorted, (opening + tail,)) for tail in ("", "\U0010ffff"))
        return self._sorted[chance.randrange(first, max(end, first + 1))]


class JudgeLearner(Learner):
    def __init__(self, split: Split, options: Options, by_depth: bool, memory: dict[str, Any]) -> None:
        self._rewards = RewardNetwork(*adapted(options, judge=True))
        self.network, self.dropout, self.memory = self._rewards.network, self._rewards.dropout, memory
        self._encode = functools.lru_cache(maxsize=200_000 if by_depth else 10_000)(self._rewards.encode)
        self._room, self._short = options.batch_tokens or 0, by_depth
        self.stops_early = not by_depth  # a judge of wordings can stay level for long, and then rise
        self._stepwise = not by_depth and is_stepwise(examples(split.training, False))
        by_depth |= self._stepwise
        self._validation, self._shared = examples(split.validation, by_depth), examples(split.shared, by_depth)
        self._levels = self._levelled(examples(split.training, by_depth)) or self._levelled(
            examples(split.training, by_depth=False)
        )

    def _levelled(self, training: list[Example]) -> list[Level]:
        depths, known = sorted({example.level for example in training}), self.memory.setdefault("levels", {})
        levels = [Level([e for e in training if e.level == d], known.setdefault(str(d), {})) for d in depths]
        return [level for level in levels if level.good and level.bad]

    def batch(self, chance: random.Random) -> Batch:
        pack, drawn, groups = Pack(), list[tuple[Level, Tokens, float, int | None]](), 0
        # A search must get through every level, so half the draws are shared equally. The rest go where errors are.
        errors = [fmean(level.missed) for level in self._levels]
        shares = [error + (fmean(errors) or 1) for error in errors]
        while groups < 2 or (len(pack) < self._room and groups < self._room // 4):
            (level,) = chance.choices(self._levels, shares)
            others = self._short or chance.random() < 0.25
            for text, value, place in level.draw_siblings(chance) if self._stepwise else level.draw(chance, others):
                drawn.append((level, self._encode(text), value, place))
                pack.add(drawn[-1][1])
            groups += 1
        rewards = self._rewards.rewards([tokens for _, tokens, _, _ in drawn])
        values = torch.tensor([value for _, _, value, _ in drawn], device=rewards.device)
        weights = (values[:, None] - values).clamp(min=0)
        if self._stepwise:  # pairs of two depths would teach the depth, and early steps have the smallest shares
            levels = torch.tensor([self._levels.index(level) for level, *_ in drawn], device=rewards.device)
            weights = (weights > 0) * (levels[:, None] == levels).float()
        losses = -torch.nn.functional.logsigmoid(rewards[:, None] - rewards)
        self._remember_hard(drawn, rewards.tolist())
        good = sum(len(level.good) for level in self._levels)
        return Batch((weights * losses).sum() / weights.sum().clamp(min=1e-6), len(pack), groups / good)

    def _remember_hard(self, drawn: Sequence[tuple[Level, Tokens, float, int | None]], rewards: list[float]) -> None:
        """A bad state that outranks a quarter of the good ones comes up again."""
        good = sorted(reward for reward, (*_, place) in zip(rewards, drawn, strict=True) if place is None)
        for reward, (level, _, _, place) in zip(rewards, drawn, strict=True):
            if place is not None:
                level.missed.append(reward > good[len(good) // 4])
                if level.missed[-1] and place not in level.hard:
                    level.hard.append(place)
                del level.hard[:-REMEMBERED], level.missed[:-REMEMBERED]

    @torch.no_grad()
    def validate(self, seconds: float) -> dict[str, Any]:
        deadline, rewards = time.monotonic() + seconds, list[float]()
        held, size = self._validation[: self.memory.get("validated")], 64 if self._short else 8
        while len(rewards) < len(held):
            rewards += self._mean_rewards(held[len(rewards) : len(rewards) + size])
            late = "validated" not in self.memory and time.monotonic() > deadline
            if late and len({example.value for example in held[: len(rewards)]}) > 1:
                held = held[: len(rewards)]
        self.memory["validated"] = len(held)
        if not math.isfinite(sum(rewards)):
            return {"auc": 0.0, "states": len(held)}
        values, depths = [example.value for example in held], {}
        for depth in sorted({example.level for example in held} - {0}):
            pairs = [(reward, e.value) for reward, e in zip(rewards, held, strict=True) if e.level == depth]
            enough = sum(value > 0 for _, value in pairs) >= FEWEST_GOOD
            if enough and (own := measures.auc(*zip(*pairs, strict=True))) is not None:
                depths[str(depth)] = round(own, 4)
        slope, offset = measures.calibration(rewards, values)
        pooled = measures.auc(rewards, values)
        auc = fmean(depths.values()) if depths else 0.5 if pooled is None else pooled
        point = {"auc": round(auc, 4), "auc_by_depth": depths, "states": len(held), "slope": slope, "offset": offset}
        if not self._short and (sets := choices(held)):
            each = [measures.auc([rewards[at] for at in places], [values[at] for at in places]) or 0 for places in sets]
            point["auc_siblings"] = round(fmean(each), 4)
            point["auc"] = point["auc_siblings" if self._stepwise else "auc"]
        shared = self._shared[: len(held)]
        if sum(example.value > 0 for example in shared) >= FEWEST_GOOD:
            known = measures.auc(self._mean_rewards(shared), [example.value for example in shared])
            point |= {} if known is None else {"auc_shared": round(known, 4)}
        return point

    def _mean_rewards(self, some: Sequence[Example]) -> list[float]:
        flat = iter(self._rewards.rewards([self._encode(text) for example in some for text in example.texts]).tolist())
        return [fmean(itertools.islice(flat, len(example.texts))) for example in some]
