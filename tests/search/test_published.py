"""Our searches on the public puzzles, against the published records and controls."""

import csv
import random

import pytest
from support.gpt4_replay import Recording
from support.toy import lines_of, never

from thinktree import Judge, Score, solve
from thinktree.tasks.game24 import Game24


@pytest.fixture(scope="module")
def puzzles(shared_data):
    with (shared_data / "game24.csv").open() as file:
        return [row["Puzzles"] for row in csv.DictReader(file)]


def play(problem, **options):
    return solve(problem, task="game24", model=never, store=False, **{"proposer": "legal"} | options)


def test_gpt4s_recorded_search_solves_more_with_fewer_judgments(shared_data):
    records = lines_of(shared_data / "game24_gpt4_search.jsonl")
    recordings = [Recording(record) for record in records]
    results = [play(r["problem"], proposer=it, judge=it, width=5) for r, it in zip(records, recordings, strict=True)]
    solved, judgments = sum(result.status == "solved" for result in results), sum(it.judgments for it in recordings)
    print(f"{solved} of {len(records)} solved with {judgments} judgments")
    assert sum(len(step["values"]) for record in records for step in record["steps"]) == 4202
    assert solved >= 37
    assert judgments <= 0.45 * 4202


@pytest.mark.parametrize("method", ["beam", "dfs", "mcts"])
def test_with_the_oracle_every_puzzle_is_solved_and_no_other(puzzles, method):
    assert len(puzzles) == 1362
    width = None if method == "dfs" else 1
    for problem in puzzles:
        result = play(problem, method=method, judge="oracle", width=width)
        assert Game24().grade(problem, result.answer or "", None)["correct"], problem
    rng = random.Random(0)
    others = {" ".join(map(str, sorted(rng.choices(range(1, 14), k=4)))) for _ in range(200)} - set(puzzles)
    assert len(others) > 20
    for problem in others:
        result = play(problem, method=method, judge="oracle", width=width)
        assert (result.status, "unsolvable" in result.reason) == ("no_answer", True), problem


def test_mcts_follows_a_judge_that_is_sure_where_the_mean_of_its_children_would_lead_it_away(puzzles):
    def solved(**options):
        runs = (play(problem, method="mcts", judge="oracle", steps=11, **options) for problem in puzzles[900:1000])
        return sum(result.status == "solved" for result in runs)

    assert (solved(), solved(backup="mean")) == (100, 89)


class ExactFromTwo(Judge):
    async def score(self, run, nodes, temperatures):
        return [Score(run.task.oracle(n.state) if len(n.state.numbers) == 2 else run.random.random()) for n in nodes]


@pytest.mark.parametrize(
    ("judge", "width", "published"),
    [
        ("random", 1, 2),
        ("random", 3, 8),
        ("random", 5, 13),
        (ExactFromTwo(), 1, 19),
        (ExactFromTwo(), 3, 47),
        (ExactFromTwo(), 5, 63),
    ],
)
def test_the_no_model_controls_are_reproduced(puzzles, judge, width, published):
    results = [play(problem, judge=judge, width=width, seed=seed) for problem in puzzles[900:1000] for seed in range(4)]
    rate, expected = sum(result.status == "solved" for result in results) / len(results), published / 100
    assert abs(rate - expected) <= 2.6 * (expected * (1 - expected) / len(results)) ** 0.5 + 0.005
