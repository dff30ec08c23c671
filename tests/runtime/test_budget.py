import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.toy import Shuffled, fallible, shape

from thinktree import (
    Budget,
    InputError,
    Model,
    Prompt,
    Reply,
    Sample,
    ScriptedModel,
    Task,
    TransientError,
    asolve,
    load,
    solve,
)
from thinktree.config.registry import BUILT_IN

PROBLEMS = st.sampled_from([{"problem": "4 9 10 13", "task": "game24"}, {"problem": "How many apples?"}])
METHODS = st.sampled_from(sorted(BUILT_IN["method"].keys() - {"bfs", "io", "cot", "tout-dfs", "token-tree"}))
BUDGETS = st.builds(
    Budget,
    tokens=st.none() | st.integers(0, 30_000),
    usd=st.none() | st.floats(0, 0.1),
    requests=st.integers(0, 80),
)


@settings(max_examples=150)
@given(PROBLEMS, METHODS, st.sampled_from([None, "vote"]), BUDGETS, st.sampled_from([1, 2, 128]), st.integers(0, 99))
def test_no_budget_is_passed_and_the_tree_does_not_depend_on_the_order_of_replies(
    problem, method, judge, budget, most, seed
):
    results = []
    for order, concurrency in enumerate([64, 64, 1, 3]):
        model = Shuffled(order, most, concurrency)
        results.append(solve(**problem, method=method, judge=judge, model=model, budget=budget, seed=seed, store=False))
        assert (model.requests, model.tokens) == (results[-1].usage.requests, results[-1].usage.tokens)
        assert model.requests <= budget.requests
        assert budget.tokens is None or model.tokens <= budget.tokens
        assert budget.usd is None or model.usd <= budget.usd
    assert all(shape(result) == shape(results[0]) for result in results)


class Losing(Shuffled):
    """Bills some requests, and then loses their replies."""

    async def complete(self, request):
        reply = await super().complete(request)
        if self.rng.random() < 0.3:
            raise TransientError("Timed out.", wait=0, tries=99, billed=True)
        return reply


@given(PROBLEMS, METHODS, BUDGETS, st.integers(0, 99))
def test_requests_that_were_billed_but_lost_count_against_the_budget(problem, method, budget, seed):
    model = Losing(seed)
    result = solve(**problem, method=method, model=model, budget=budget, seed=seed, store=False)
    assert model.requests == result.usage.requests + result.lost_requests <= budget.requests
    assert budget.tokens is None or model.tokens <= budget.tokens


def test_retries_within_the_margin_leave_the_tree_alone():
    options = {"problem": "4 9 10 13", "task": "game24", "seed": 1, "store": False}
    assert shape(solve(**options, model=Losing(0))) == shape(solve(**options, model=Shuffled(0)))


def steady(prompt, seed):
    return f"Idea {seed}." if "only the next step" in prompt else "likely" if "impossible" in prompt else "Answer: 5"


@pytest.mark.parametrize("budget", [Budget(requests=1), Budget(requests=9), Budget(tokens=450), Budget(tokens=2500)])
def test_a_spent_budget_still_gives_an_answer(budget):
    result = solve("How many?", judge="value", model=ScriptedModel(steady), budget=budget)
    assert (result.answer, result.stopped) == ("5", "budget")
    assert "budget is spent" in result.reason or "budget is too small" in result.reason


def test_a_budget_too_small_for_one_request_gives_no_answer():
    model = ScriptedModel(steady)
    result = solve("How many?", model=model, budget=Budget(tokens=20))
    assert (result.status, result.stopped, model.requests) == ("no_answer", "budget", [])


def test_one_request_is_enough_for_one_chain():
    assert (
        solve("How many?", method="cot", model=ScriptedModel(steady), budget=Budget(requests=1)).stopped == "finished"
    )


def test_refunds_are_awaited_before_a_budget_is_called_spent():
    # Eight worst cases are 8,500 tokens, but the chains are short.
    result = solve(
        "How many?",
        method="self-consistency",
        model=lambda messages: "Answer: 5",
        concurrency=8,
        budget=Budget(tokens=3500),
    )
    assert (result.stopped, result.usage.requests) == ("finished", 8)


async def stalls_when_judging(messages):
    if "impossible" in messages[-1]["content"]:
        await asyncio.Event().wait()
    return steady(messages[-1]["content"], 0)


def test_a_time_limit_keeps_back_time_to_finish():
    result = solve("How many?", judge="value", model=stalls_when_judging, budget=Budget(seconds=2), store=False)
    assert (result.answer, result.stopped, result.lost_requests) == ("5", "budget", 3)


def test_a_cancelled_search_is_saved_as_interrupted():
    async def cancel():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(asolve("How many?", judge="value", model=stalls_when_judging), 0.5)

    asyncio.run(cancel())
    assert load("last").stopped == "interrupted"


@pytest.mark.parametrize("limit", [-1, float("nan"), float("inf"), "5"])
def test_a_limit_must_be_a_number(limit):
    with pytest.raises(InputError):
        Budget(usd=limit)


def test_a_stop_inside_a_token_cuts_the_text():
    class Stopping(Task):
        def sample_prompt(self, node):
            return Prompt("Go.", stop=("END",))

    assert solve("?", task=Stopping, judge="random", model=lambda messages: "Answer: 5END and more").answer == "5"


def test_a_model_that_turns_out_to_think_is_given_room():
    class Thinker(Model):
        async def complete(self, request):
            text = fallible(request.messages[-1]["content"], request.seeds[0])
            sample = (
                Sample(f"<think>Hmm.</think>{text}") if request.max_tokens > 2000 else Sample("<think>Hm", cut=True)
            )
            return Reply((sample,) * len(request.seeds), 10, 10)

    result = solve("How many?", model=Thinker(), method="beam", seed=0)
    assert result.status == "answered"
    assert sum(call.samples[0].cut for call in result.tree.calls) == 1
