"""Whole searches, recorded once as waves of requests, so that every back end can be given the same work."""

import json
from pathlib import Path

import thinktree
from thinktree.core.model import Request
from thinktree.models.local import LocalModel

BAKERY = (
    "A bakery makes 14 trays of 12 rolls. It sells 95 rolls before noon and 38 after. The rest go into bags of 5. "
    "How many bags are filled?"
)
WORKLOADS = {
    "game24": {"problem": "4 9 10 13", "task": "game24", "method": "beam", "width": 5},
    "words": {"problem": BAKERY, "method": "guarded-vote", "examples": True},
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


def record(source, workload):
    if workload == "chain":  # a short prompt, so that it is nearly all decoding
        request = Request(({"role": "user", "content": "Tell a story."},), 128, temperature=0)
        return {"waves": [[{"request": request._asdict(), "tokens": 128, "texts": []}]]}
    model = Recorder(source)
    result = thinktree.solve(model=model, seed=0, store=False, **WORKLOADS[workload])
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
