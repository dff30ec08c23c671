"""Whole searches, recorded once as waves of requests, so that every back end can be given the same work."""

import json
from pathlib import Path

import thinktree
from thinktree.core.model import Request
from thinktree.models.local import LocalModel

WORKLOADS = {
    "game24": ({"task": "game24", "method": "beam", "width": 5}, ["4 9 10 13", "2 5 8 11", "3 6 7 12"]),
    "words": (
        {"method": "beam"},
        [
            "A bakery makes 14 trays of 12 rolls. It sells 95 rolls before noon and 38 after. The rest go into bags "
            "of 5. How many bags are filled?",
            "Ines earns $18 an hour for the first 35 hours of a week, and half as much again for each further hour. "
            "She works 41 hours and spends $215 on rent. How much is left?",
            "A tank holds 640 litres and is a quarter full. One pipe adds 25 litres a minute while a leak loses 5. "
            "How many minutes pass before the tank is full?",
        ],
    ),
}


class Recorder(LocalModel):
    def __init__(self, source):
        super().__init__(source)
        self.waves, self._in_flight = [], 0

    async def complete(self, request):
        if not self._in_flight:
            self.waves.append([])
        entry = {"request": request._asdict()}
        self.waves[-1].append(entry)
        self._in_flight += 1
        try:
            reply = await super().complete(request)
        finally:
            self._in_flight -= 1
        entry |= {"tokens": reply.completion_tokens, "texts": [sample.text for sample in reply.samples]}
        return reply


def record(source, workload, index):
    options, problems = WORKLOADS[workload]
    model = Recorder(source)
    result = thinktree.solve(problems[index], model=model, seed=index, store=False, **options)
    return {"seconds": result.usage.seconds, "waves": [[e for e in wave if "tokens" in e] for wave in model.waves]}


def replay(path: Path) -> list[list[Request]]:
    """Back ends sample differently, so each request's samples are to run to its recorded mean length, with no stop.

    The seeds are new: with the recorded ones, the engine alone would find each next prompt already in its cache.
    """

    def fixed(entry):
        request = Request(**{k: tuple(v) if isinstance(v, list) else v for k, v in entry["request"].items()})
        length = max(1, round(entry["tokens"] / len(request.seeds)))
        return request._replace(max_tokens=length, stop=(), seeds=tuple(seed + 1 for seed in request.seeds))

    return [[fixed(entry) for entry in wave] for wave in json.loads(path.read_text())["waves"] if wave]
