"""The three jobs of climbing.py. Each scores a text on named examples, and higher is better.

Every arm is scored here, and here a candidate's code only ever runs in the sandbox.
"""

import asyncio
import csv
import json
import math
import random
import re

from thinktree.sandbox import programs


class Broken(Exception):
    """A candidate that has no score."""


def outcome(name, score, feedback):
    return {"id": name, "score": score, "feedback": feedback}


def confined(code, harness, cases):
    """What the harness prints last, as JSON. It reads the cases on its standard input."""
    ran = asyncio.run(programs.run(f"{code}\n{harness}", seconds=10, stdin=json.dumps(cases)))
    if ran.error:
        raise Broken(ran.error)
    try:
        return json.loads(ran.output.splitlines()[-1])
    except (ValueError, IndexError):
        raise Broken("It ended before it was scored.") from None


class Intents:
    """A prompt for ten intents of Banking77 that are easy to confuse: 30 messages to tune on, and 100 held out."""

    INTENTS = (
        *("card_arrival", "card_delivery_estimate", "pending_top_up", "top_up_failed", "top_up_reverted"),
        *("pending_transfer", "transfer_timing", "failed_transfer", "declined_transfer", "cancel_transfer"),
    )
    LONGEST = 120  # characters of a message: longer ones would cost more than they tell
    file = "prompt.txt"
    start = f"Label the bank customer's message. Reply with only one of:\n{', '.join(INTENTS)}\n"
    goal = "Improve this system prompt, so that a model that follows it gives each message its right label."

    def __init__(self, data, model):
        self.model, self._replies = model, {}
        tuning, held_out = self._draw(data / "banking77_train.csv", 3), self._draw(data / "banking77_test.csv", 10)
        self._rows = {str(at): row for at, row in enumerate([*tuning, *held_out])}
        self.tuning, self.held_out = [*self._rows][: len(tuning)], [*self._rows][len(tuning) :]

    def _draw(self, file, each):
        with file.open(encoding="utf-8", newline="") as lines:
            rows = [row for row in csv.DictReader(lines) if len(row["text"]) <= self.LONGEST]
        chance = random.Random(0)
        drawn = [chance.sample([row for row in rows if row["category"] == intent], each) for intent in self.INTENTS]
        return [row for turn in zip(*drawn, strict=True) for row in turn]

    def score(self, text, names):
        """Replies are greedy, so each is bought once."""
        text = text.strip()
        new = [name for name in names if (text, name) not in self._replies]
        replies = self.model.label(text, [self._rows[name]["text"].strip() for name in new])
        self._replies |= {(text, name): reply for name, reply in zip(new, replies, strict=True)}
        return [self._grade(name, self._replies[text, name]) for name in names]

    def _grade(self, name, reply):
        row = self._rows[name]
        found = re.search("|".join(self.INTENTS), re.sub(r"[ -]", "_", reply.lower()))
        said = found[0] if found else repr(reply)
        if said == row["category"]:
            return outcome(name, 1, f'"{row["text"].strip()}" is {said}')
        return outcome(name, 0, f'"{row["text"].strip()}" should be {row["category"]}, but got {said}')


class Packing:
    """Online bin packing, from best fit. A list's score is the fewest bins that could hold it, over those used."""

    SIZE, ITEMS = 100, 2000
    HARNESS = """
import functools, json, sys
priority = functools.cache(priority)
packings = []
for items in json.load(sys.stdin):
    bins, places = {}, []  # by their space
    for at, item in enumerate(items):
        bins[100] = [at]
        space = max((space for space in bins if space >= item and bins[space]), key=lambda space: priority(item, space))
        places.append(bins[space].pop())
        bins.setdefault(space - item, []).append(places[-1])
    packings.append(places)
print("\\n" + json.dumps(packings))
"""
    file = "packing.py"
    start = '''def priority(item, space):
    """Each item goes to the bin of highest priority among those with space for it. An empty bin has 100."""
    return item - space
'''
    goal = (
        "Improve this heuristic for online bin packing, so that it uses fewer bins. A list has 2,000 items, "
        "most of them from 15 to 65. Use only the standard library."
    )
    tuning, held_out = [str(at) for at in range(6)], [str(at) for at in range(6, 24)]

    def __init__(self, data, model):
        pass

    def score(self, text, names):
        lists = [self._items(random.Random(name)) for name in names]
        return list(map(self._grade, names, lists, confined(text, self.HARNESS, lists)))

    def _items(self, chance):
        return [min(max(round(chance.weibullvariate(45, 3)), 1), self.SIZE) for _ in range(self.ITEMS)]

    def _grade(self, name, items, places):
        loads = {}
        for item, place in zip(items, places, strict=True):
            loads[place] = loads.get(place, 0) + item
        if max(loads.values()) > self.SIZE:
            raise Broken("It overfilled a bin.")
        fewest = math.ceil(sum(items) / self.SIZE)
        gaps = [self.SIZE - load for load in loads.values()]
        said = f"{len(loads)} bins, where {fewest} might do; {sum(0 < gap < 20 for gap in gaps)} have 1 to 19 left"
        return outcome(name, fewest / len(loads), said)


class Speed:
    """A function that takes quadratic time. An input's score is how many times less CPU time it takes."""

    HARNESS = """
import json, sys, time
results = []
for payments in json.load(sys.stdin):
    began, calls = time.process_time(), 0
    while not calls or time.process_time() - began < 0.1:  # the clock is too coarse for one quick call
        value = overdrawn(list(payments))
        calls += 1
    results.append([value, (time.process_time() - began) / calls])
print("\\n" + json.dumps(results))
"""
    file = "accounts.py"
    start = '''def overdrawn(payments):
    """Each payment is an account and an amount. The accounts whose balance was ever below 0, in the order of that."""
    found = []
    for at in range(len(payments)):
        account = payments[at][0]
        own = [payment for payment in payments[: at + 1] if payment[0] == account]
        balance = sum([amount for _, amount in own])
        if balance < 0 and found.count(account) == 0:
            found = found + [account]
    return found
'''
    goal = "Make this function faster, with the same results. Use only the standard library."
    tuning, held_out = ["0", "1", "2"], [str(at) for at in range(3, 12)]

    def __init__(self, data, model):
        names = [*self.tuning, *self.held_out]
        self._inputs = {name: self._payments(random.Random(name)) for name in names}
        runs = [self._run(self.start, names) for _ in range(3)]
        self._start = {name: min(results) for name, *results in zip(names, *runs, strict=True)}

    def _payments(self, chance):
        return [(f"a{chance.randrange(200)}", chance.randint(-60, 100)) for _ in range(1200)]

    def _run(self, text, names):
        return confined(text, self.HARNESS, [self._inputs[name] for name in names])

    def score(self, text, names):
        outcomes = []
        for name, (value, seconds) in zip(names, self._run(text, names), strict=True):
            expected, before = self._start[name]
            if value != expected:
                raise Broken(f"It returned {value!r:.100} where {expected!r:.100} is right.")
            outcomes.append(outcome(name, before / seconds, f"1,200 payments took {seconds * 1000:.2f} ms"))
        return outcomes


JOBS = {"intents": Intents, "packing": Packing, "speed": Speed}
