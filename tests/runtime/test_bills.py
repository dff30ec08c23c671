"""Models that bill more than was reserved, or that need room to reason."""

from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import thinktree as command
from support.fake_server import FakeServer, edit
from support.toy import Shuffled

from thinktree import Budget, Model, ModelError, Price, Reply, Sample, load, solve
from thinktree.bench import bench

GAME = {"problem": "4 9 10 13", "task": "game24", "seed": 0}


class Greedy(Shuffled):
    """Bills `factor` times its tokens and a `fee`, and notes what it had billed as each request started."""

    def __init__(self, order, factor, fee, concurrency=64):
        super().__init__(order, concurrency=concurrency)
        self.factor, self.fee = factor, fee
        self.books, self.starts = (0, 0), []

    async def complete(self, request):
        self.starts.append(self.books)
        reply = await super().complete(request)
        prompt, completion = reply.prompt_tokens * self.factor, reply.completion_tokens * self.factor + self.fee
        usd = (prompt + completion) * 3e-5
        self.books = self.books[0] + prompt + completion, self.books[1] + usd
        return Reply(reply.samples, prompt, completion).with_usd(usd)


@settings(max_examples=150)
@given(
    st.sampled_from(["beam", "dfs", "mcts", "self-consistency"]),
    st.builds(Budget, tokens=st.integers(1, 200_000), usd=st.none() | st.floats(0.001, 2)),
    st.builds(Greedy, st.integers(0, 99), st.integers(1, 20), st.integers(0, 9000), st.sampled_from([1, 3, 64])),
)
def test_usage_equals_the_books_and_no_request_starts_at_a_limit(method, budget, model):
    result = solve(**GAME, method=method, model=model, budget=budget, store=False)
    tokens, usd = model.books
    assert (result.usage.tokens, result.usage.usd) == (tokens, pytest.approx(usd))
    assert all(tokens < budget.tokens and usd < (budget.usd or 1e9) for tokens, usd in model.starts)
    past = {"tokens": tokens - budget.tokens, "usd": usd - (budget.usd or 1e9)}
    assert (result.overspent or {}) == pytest.approx({unit: by for unit, by in past.items() if by > 0})


@pytest.mark.parametrize(("factor", "fee"), [(8, 0), (1, 5000)])
def test_after_one_such_bill_it_warns_and_stops_in_time(factor, fee, caplog):
    model = Greedy(0, factor, fee)
    result = solve(**GAME, model=model, budget_tokens=60_000, store=False)
    assert (result.stopped, result.overspent) == ("budget", None)
    assert 30_000 < model.books[0] <= 60_000
    assert caplog.text.count("billed more than") == 1


def test_a_servers_bill_is_shown_stored_and_replayed():
    dear = edit(lambda reply: reply["usage"].update(prompt_tokens=100, completion_tokens=24_900, cost=2.7))
    with FakeServer(lambda messages, seed: "Answer: 4", fault=lambda seen: dear) as server:
        flags = ("--model", "openai:fake", "--base-url", server.url, "--price", "1,1", "--method", "cot")
        said = command("solve", "2 + 2?", *flags, "--budget-tokens", 20_000, "--budget-usd", 0.2)
        assert "billed 5,000 tokens and $2.50 past the budget" in said.out
        assert load("last").overspent == {"tokens": 5000, "usd": pytest.approx(2.5)}
        again = command("resume", "last", "--budget-tokens", 30_000, "--budget-usd", 3, "--json").json
    assert (again["usage"]["usd"], again["overspent"], server.billed) == (2.7, None, 1)


@pytest.mark.parametrize(("cap", "overspent"), [(50_000, False), (3000, True)])
def test_a_bench_learns_from_its_first_bill(cap, overspent, tmp_path):
    model = Greedy(0, 1, 8000)
    problems = [(f"How many apples are in {n} bags?", n) for n in range(40)]
    summary = bench(
        problems, model=model, method="cot", total=Budget(tokens=cap), trees=0, out=tmp_path / "out"
    ).summary
    assert summary["bought"]["tokens"] == model.books[0] > 0
    assert summary["overspent"] == ({"tokens": model.books[0] - cap} if overspent else None)
    assert any("past the cap" in note for note in summary["notes"]) == overspent


@pytest.mark.parametrize(
    "usage", [{"prompt_tokens": 70, "completion_tokens": 9}, SimpleNamespace(input_tokens=70, output_tokens=9)]
)
def test_a_function_may_return_its_usage(usage):
    result = solve("2 + 2?", model=lambda messages: ("Answer: 4", usage), method="cot")
    assert (result.answer, result.usage.tokens, result.usage.estimated) == ("4", 79, False)


def test_a_functions_usage_must_count_tokens_and_without_one_its_whole_reply_is_estimated():
    with pytest.raises(ModelError, match="prompt_tokens"):
        solve("2 + 2?", model=lambda messages: ("Answer: 4", {"total": 3}), method="cot")
    usage = solve("2 + 2?", model=lambda messages: "Answer: 4" + " " * 39_991, method="cot", budget_requests=1).usage
    assert (usage.completion_tokens, usage.estimated) == (10_000, True)


class Reasoner(Model):
    price, thinking_tokens = Price(1, 10), 4096

    def __init__(self, needs):
        self.needs, self.limits = needs, []

    async def complete(self, request):
        self.limits.append(request.max_tokens)
        used = min(self.needs, request.max_tokens)
        sample = Sample("Answer: 4") if used == self.needs else Sample("", cut=True)
        return Reply((sample,) * len(request.seeds), 50, used * len(request.seeds))


def test_room_to_think_shrinks_to_fit_the_budget():
    model = Reasoner(100)
    result = solve("2 + 2?", model=model, method="self-consistency", budget_usd=0.05)
    assert (result.answer, result.stopped) == ("4", "finished")
    assert 1024 < min(model.limits) < 4096


def test_a_budget_that_is_too_small_says_what_would_do():
    result = solve("2 + 2?", model=Reasoner(100), method="cot", budget_tokens=500)
    assert "too small" in result.reason
    enough = int(result.reason.partition("it needs ")[2].split()[0].replace(",", ""))
    assert solve("2 + 2?", model=Reasoner(100), method="cot", budget_tokens=enough).answer == "4"


@pytest.mark.parametrize(("needs", "answer"), [(12_000, "4"), (10**6, None)])
def test_room_to_think_grows_up_to_a_limit_while_replies_are_cut_off(needs, answer):
    model = Reasoner(needs)
    assert solve("2 + 2?", model=model, method="cot").answer == answer
    assert 16_384 < max(model.limits) < 35_000
