"""The one runner: each item once, a total that holds, and checkpoints however it ends."""

import asyncio
import random
import tracemalloc

import pytest

from thinktree import InputError
from thinktree.batch.lines import Line
from thinktree.batch.output import Output
from thinktree.batch.progress import ProgressFile
from thinktree.runner.many import Runner
from thinktree.runner.pool import Pool, WorkerHandle
from thinktree.runtime.budget import Cost


class Forgiving(Pool):
    async def recover(self, worker, error, attempt):
        pass


@pytest.mark.parametrize("seed", range(10))
def test_each_item_ends_once_though_workers_fail_and_none_is_overloaded(seed):
    chance = random.Random(seed)
    parallel = chance.randint(1, 4)
    loads = []

    async def do(item):
        loads.extend(worker.busy for worker in pool.workers)
        for _ in range(chance.randrange(5)):
            await asyncio.sleep(0)
        if chance.random() < 0.3:
            raise OSError("lost")
        return -item

    async def collect():
        return [pair async for pair in pool.map(range(50))]

    pool = Forgiving([WorkerHandle(name, do) for name in "abc"], parallel)
    assert sorted(asyncio.run(collect())) == [(item, -item) for item in range(50)]
    assert max(loads) == parallel


def test_after_a_stop_no_item_is_begun_and_those_in_flight_finish():
    runner = Runner([], parallel=3)
    results = []

    async def solve(item, session):
        return item

    async def work():
        async with runner.working(solve, False):
            async for done in runner.results(range(100)):
                results.append(done.result)
                runner.stop("cap")

    runner.run(work)
    assert (sorted(results), runner.stopped, runner.failure) == ([0, 1, 2], "cap", None)


@pytest.mark.parametrize(
    ("ending", "stopped"), [(InputError("no"), "error"), (asyncio.CancelledError(), "interrupted")]
)
def test_however_it_ends_the_work_in_flight_is_cancelled_before_the_last_checkpoint(ending, stopped):
    runner = Runner([], parallel=2)
    earlier = Cost(tokens=5, requests=1)
    events = []

    async def solve(item, session):
        try:
            if item == "slow":
                await asyncio.Event().wait()
        finally:
            events.append(item)

    async def work():
        async with runner.working(solve, False, spent=earlier, on_checkpoint=events.append):
            async for _ in runner.results(["slow", "quick"]):
                raise ending

    runner.run(work)
    assert runner.stopped == stopped
    assert events[-2:] == ["slow", (earlier, earlier, Cost())]


def test_the_rows_of_an_output_are_guarded_without_being_held_in_memory(tmp_path):
    out = tmp_path / "out.jsonl"
    progress = ProgressFile(out)

    def lines(size):
        return (Line(f"cells {n:032}", f"run {n}", True, True) for n in range(size))

    tracemalloc.start()
    try:
        Output(out, ",", progress, False).replace(lambda draft: draft.write_text("{}"), lines(4000))
        again = Output(out, ",", progress, False)
        again.claim([])
        with pytest.raises(InputError, match="answers to 1 row that"):
            again.check_rows(lines(3999))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        progress.close()
    assert peak < 500_000  # one list of these lines would take 900,000 bytes, and a file's digest takes 262,144
