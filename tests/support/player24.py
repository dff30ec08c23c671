"""A stand-in model for Game of 24: legal steps in a seeded order, and verdicts by lot. It tests plumbing, not skill."""

import math
import random
import re
from fractions import Fraction
from itertools import combinations

LABELS = ("sure", "likely", "impossible")


def reply(messages, seed):
    prompt = messages[-1]["content"]
    lot = random.Random(f"{prompt} {seed}")
    position = re.search(r"Numbers: (.*)", prompt)
    if not position:
        return lot.choice(LABELS)
    steps = []
    for a, b in combinations(sorted(map(Fraction, position[1].split())), 2):
        steps += [f"{a} + {b} = {a + b}", f"{a} * {b} = {a * b}", f"{b} - {a} = {b - a}"]
        steps += [f"{b} / {a} = {b / a}"] if a else []
    lot.shuffle(steps)
    wanted = re.search(r"up to (\d+)", prompt)
    return "\n".join(steps[: int(wanted[1]) if wanted else 1])


def odds(messages):
    lot = random.Random(messages[-1]["content"])
    return {label: math.log(lot.uniform(0.01, 0.33)) for label in LABELS}
