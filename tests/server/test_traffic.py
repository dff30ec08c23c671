"""Waves, limits, failover, and one model on many event loops."""

import asyncio
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from itertools import pairwise

import pytest
from support.client import ask, model_at, request, wave
from support.fake_server import FakeServer, drop, hang, refuse, send

from thinktree.core.errors import ModelError, TransientError
from thinktree.core.model import Reply
from thinktree.models.server.pacing import Gate, Rates


def together(count):
    """A fault that lets no request be answered until `count` are in flight."""
    barrier = threading.Barrier(count, timeout=60)

    def fault(seen):
        barrier.wait()

    return fault


def test_a_wave_of_64_is_in_flight_together():
    with FakeServer(fault=together(64)) as server:
        assert all(isinstance(reply, Reply) for reply in wave(model_at(server), [request()] * 64))
    assert server.peak == 64


def test_one_model_serves_several_loops_at_once_within_one_limit():
    with FakeServer(fault=together(6)) as server, ThreadPoolExecutor(3) as pool:
        model = model_at(server, concurrency=6)
        waves = list(pool.map(lambda _: wave(model, [request()] * 4), range(3)))
    assert all(isinstance(reply, Reply) for replies in waves for reply in replies)
    assert server.peak == 6


def test_closing_leaves_another_runs_request_alone():
    arrived, release = threading.Event(), threading.Event()

    async def scenario(model):
        pending = asyncio.create_task(model.complete(request()))
        await asyncio.to_thread(arrived.wait)
        await model.close()
        release.set()
        return await pending

    with FakeServer(fault=lambda seen: arrived.set() or not release.wait()) as server:
        assert asyncio.run(scenario(model_at(server))).samples[0].text == "ok"


def test_cancelled_requests_give_their_places_back():
    async def scenario(model, server):
        pending = [asyncio.create_task(model.complete(request())) for _ in range(5)]
        while len(server.requests) < 2:
            await asyncio.sleep(0.01)
        for task in pending:
            task.cancel()
        await asyncio.wait(pending)
        await model.close()

    both = together(2)
    with FakeServer(fault=lambda seen: hang if seen.number < 2 else both(seen)) as server:
        model = model_at(server, concurrency=2)
        asyncio.run(scenario(model, server))
        assert all(isinstance(reply, Reply) for reply in wave(model, [request()] * 2))


def test_429s_lower_concurrency_for_later_runs(caplog):
    everyone = together(16)

    def fault(seen):
        return seen.number < 16 and (everyone(seen) or refuse(429))

    with FakeServer(latency=0.01, fault=fault) as server:
        model = model_at(server)
        wave(model, [request()] * 16)
        server.peak = 0
        wave(model, [request()] * 4)
    assert server.peak == 1
    assert caplog.text.count("fewer requests") == 1


def test_the_gate_opens_again_up_to_its_ceiling():
    gate = Gate(4)
    gate.narrow(None)
    assert gate.limit == 1
    for _ in range(100):
        gate.widen()
    assert gate.limit == 4


@pytest.mark.parametrize(
    ("refusal", "wait"),
    [
        (refuse(429, headers={"retry-after-ms": 1500, "Retry-After": 2}), 1.5),
        (refuse(503, headers={"Retry-After": 2}), 2),
        (refuse(429, headers={"Retry-After": formatdate(0, usegmt=True)}), 0),
        (refuse(429, "Please try again in 1m2.5s."), 62.5),
        (refuse(429, "Please try again in 250ms."), 0.25),
        (send([{"error": {"message": "You exceeded your current quota. Please retry in 7.5s."}}], 429), 7.5),
        (refuse(429, headers={"Retry-After": "nan"}), None),
        (refuse(200, "Rate limited upstream", code=429), None),
    ],
)
def test_the_servers_wait_is_passed_on(refusal, wait):
    with FakeServer(fault=lambda seen: refusal) as server, pytest.raises(TransientError) as caught:
        ask(model_at(server))
    assert (caught.value.wait, caught.value.billed) == (wait, False)


def test_a_wait_holds_back_other_requests_too():
    arrivals = []

    def fault(seen):
        arrivals.append(time.monotonic())
        return seen.number == 0 and refuse(429, headers={"retry-after-ms": 300})

    with FakeServer(fault=fault) as server:
        wave(model_at(server, concurrency=1), [request()] * 2)
    assert arrivals[1] - arrivals[0] >= 0.3


def booked(rates, sizes, spent=None):
    async def book(size):
        booking = await rates.book(size)
        booking.tokens = spent or size
        return booking.at

    async def scenario():
        return sorted(await asyncio.gather(*map(book, sizes)))

    return asyncio.run(scenario())


def test_rpm_spaces_requests():
    times = booked(Rates(rpm=10, tpm=None, minute=0.2), [1] * 12)
    assert all(later - earlier >= 0.0199 for earlier, later in pairwise(times))


def test_tpm_holds_in_every_window_and_lets_an_oversized_request_go_alone():
    times = booked(Rates(rpm=None, tpm=100, minute=0.1), [40] * 6)
    assert all(third - first >= 0.0999 for first, third in zip(times, times[2:], strict=False))
    assert len(booked(Rates(rpm=None, tpm=100, minute=0.05), [500, 500])) == 2


def test_the_model_keeps_to_rpm():
    with FakeServer() as server:
        model = model_at(server, rpm=600)
        ask(model)
        start = time.monotonic()
        wave(model, [request()] * 5)
    assert time.monotonic() - start >= 0.4


def test_the_model_keeps_to_tpm_by_what_was_really_used():
    with FakeServer(latency=0.02) as server:  # each reserves 99 tokens and uses 6
        replies = wave(model_at(server, tpm=150), [request()] * 3)
    assert (len(replies), server.billed, server.peak) == (3, 3, 1)


def test_equal_affinity_means_one_server_and_the_load_is_spread():
    with FakeServer(lambda *_: "a") as a, FakeServer(lambda *_: "b") as b, FakeServer(lambda *_: "c") as c:
        replies = wave(model_at(a, b, c), [request(affinity=number) for number in range(60)] * 2)
    served = [reply.samples[0].text for reply in replies]
    assert served[:60] == served[60:]
    assert len(Counter(served)) == 3


def test_requests_fail_over_and_then_avoid_the_failed_server(caplog):
    requests = [request(affinity=number) for number in range(40)]
    with FakeServer() as good, FakeServer(fault=lambda seen: refuse(503)) as bad:
        model = model_at(good, bad)
        wave(model, requests)
        refused = len(bad.requests)
        wave(model, requests)
    assert good.billed == 80
    assert 0 < refused == len(bad.requests)
    assert caplog.text.count("other servers") == 1


def test_an_attempt_that_may_be_billed_is_not_repeated_within_the_call():
    with FakeServer(fault=lambda seen: drop) as a, FakeServer(fault=lambda seen: drop) as b:
        model = model_at(a, b)
        for attempts in (1, 2):
            with pytest.raises(TransientError) as caught:
                ask(model)
            assert caught.value.billed
            assert a.billed + b.billed == attempts
    assert a.billed == b.billed == 1


def test_a_server_that_has_answered_gets_more_patience():
    with FakeServer() as server:
        known, new = model_at(server), model_at(server)
        ask(known)
    (patient,), (brief,) = wave(known, [request()]), wave(new, [request()])
    assert "cannot be reached" in str(brief)
    assert not brief.billed
    assert brief.tries <= 4 < 15 <= patient.tries


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        (refuse(429, headers={"Retry-After": 7200}), "120 minutes"),
        (refuse(429, "Request too large for x on tokens per min (TPM): Limit 10, Requested 99"), "--step-tokens"),
        (refuse(400, "Your credit balance is too low to access the API."), "no credit"),
        (send([{"error": {"message": "API key not valid. Please pass a valid API key."}}], 400), "not accept the key"),
        (refuse(200, "Insufficient credits", code=402), "no credit"),
        (refuse(418), "refused the request"),
    ],
)
def test_refusals_that_waiting_will_not_cure(refusal, message):
    with FakeServer(fault=lambda seen: refusal) as server, pytest.raises(ModelError, match=message) as caught:
        ask(model_at(server))
    assert not isinstance(caught.value, TransientError)
