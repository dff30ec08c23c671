import random
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import mannwhitneyu
from support.fake_server import FakeServer

import thinktree
from thinktree.bench import bench
from thinktree.tasks.game24 import Game24
from thinktree.tasks.reason import Reason
from thinktree.train import labels, measures, sources
from thinktree.train.judge import Example, JudgeLearner, Level
from thinktree.train.options import Options
from thinktree.train.proposer import ProposerLearner, lessons

GAME = Game24()
ALONE = {"controls": False, "match": False, "concurrency": 1}


def gather(task, **options):
    return sources.gather(task, [], Options.of("judge", options), {"task": task.name})


def values(found):
    return {state.steps: value for state, value in found}


def counting():
    """Three chains in turn: two begin alike, and of those one is right."""
    replies = iter(["Start.\nGo on.\nAnswer: 4", "Start.\nSlip.\nAnswer: 5", "Guess.\nAnswer: 6"] * 100)
    return lambda *_: next(replies)


SHARES = {
    ("Start.",): 0.5,
    ("Start.", "Go on."): 1,
    ("Start.", "Go on.", "Answer: 4"): 1,
    ("Start.", "Slip."): 0,
    ("Start.", "Slip.", "Answer: 5"): 0,
    ("Guess.",): 0,
    ("Guess.", "Answer: 6"): 0,
}


def test_the_oracle_labels_states_and_never_sees_the_tests(jsonl):
    asked = []

    class Watched(Game24):
        def oracle(self, state):
            asked.append(self.show(state))
            return super().oracle(state)

    puzzles = jsonl([{"problem": p} for p in ("4 9 10 13", "4 9 10 12", "1 2 9 10", "3 3 8 8")])
    found, account = gather(Watched(), data=puzzles, hold_out_rows="1", practice=30)
    hand = GAME.start("4 9 10 13")
    test_states = {GAME.show(GAME.step(hand, move).state) for move in GAME.moves(hand)}
    assert "4 4 10" in test_states and account["test_states"] == len(test_states) + 1
    assert not test_states & set(asked)
    assert all(value == GAME.oracle(state.task_state) for state, value in found)
    assert {len(state.task_state.numbers) for state, _ in found} == {1, 2, 3}
    assert "4 9 10 13" not in {state.problem for state, _ in found}


@pytest.mark.parametrize("seed", range(3))
def test_no_problem_or_state_is_on_both_sides(seed):
    found, _ = gather(GAME, practice=60, seed=seed)
    split = labels.split(found, seed, both_kinds=True)
    for name in ("problem", "key"):
        training, validation = ({getattr(state, name) for state, _ in side} for side in split[:2])
        assert validation and not training & validation
    assert split.counts["shared_states"] > 0 == split.counts["overlap"]


def test_a_stored_states_value_is_the_share_of_right_completions(jsonl):
    thinktree.solve("2 + 2?", model=counting(), method="best-of-n", branch=3, judge="random", concurrency=1)
    thinktree.solve("4 6", task="game24", proposer="legal", judge="random")  # another task's run
    found, account = gather(Reason(), data=jsonl([{"problem": "2 + 2?", "target": "4"}]))
    assert (values(found), account["source"]) == (SHARES, "stored runs")
    with pytest.raises(thinktree.InputError, match="No rule or target grades"):
        gather(Reason())


def test_a_benchs_folder_brings_its_own_targets(tmp_path):
    bench([("2 + 2?", "4")], out=tmp_path, model=counting(), method="best-of-n", branch=3, judge="random", **ALONE)
    assert values(gather(Reason(), runs=tmp_path)[0]) == SHARES


def test_a_tasks_own_check_grades_its_runs(tmp_path):
    thinktree.solve("2 3 4", task="game24", proposer="legal", judge="oracle", store=tmp_path / "runs.db")
    found, _ = gather(GAME, runs=tmp_path / "runs.db")
    assert {state.key for state, value in found if value == 1} == {"24"}
    assert all(GAME.oracle(state.task_state) for state, value in found if value > 0)
    assert any(0 < value < 1 for _, value in found)


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """Ray on loopback, without the API server: that calls Ray's makers and cloud metadata, even with statistics off."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    import ray

    monkeypatch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda *arguments, **options: None)
    with tempfile.TemporaryDirectory(prefix="ray") as short:  # a socket's path may be only 107 bytes long
        monkeypatch.setenv("RAY_TMPDIR", short)
        ray.init("local", num_cpus=1, include_dashboard=False, object_store_memory=100 << 20, log_to_driver=False)
        yield "auto"
        ray.shutdown()


@pytest.mark.parametrize("on_ray", [False, pytest.param(True, marks=pytest.mark.real)])
def test_roll_outs_are_graded_and_bought_once(jsonl, tmp_path, request, on_ray):
    ray = request.getfixturevalue("cluster") if on_ray else None
    data = jsonl([{"question": "2 + 2?", "answer": "4"}])
    with FakeServer(counting()) as server:
        options = {"rollouts": 3, "rollout_model": "openai:m", "base_url": server.url, "store": tmp_path / "s.db"}
        assert values(gather(Reason(), data=data, ray=ray, **options)[0]) == SHARES
        bought = server.billed
        assert values(gather(Reason(), data=data, **options)[0]) == SHARES
        assert server.billed == bought


def test_labels_are_read_as_people_write_them(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text('Problem,Steps,Label\np,"[""a"", ""b""]",TRUE\np,"a\nc",no\np,[sic] d,0.25\n')
    assert values(gather(Reason(), data=path)[0]) == {("a", "b"): 1, ("a", "c"): 0, ("[sic] d",): 0.25}


def test_a_finished_games_label_speaks_for_its_states(jsonl):
    games = {("2 * 3 = 6", "6 * 4 = 24"): True, ("2 + 3 = 5",): False}
    found, _ = gather(GAME, data=jsonl([{"problem": "2 3 4", "steps": s, "label": v} for s, v in games.items()]))
    assert {state.key: value for state, value in found} == {"4 6": 1, "24": 1, "4 5": 0}


def test_a_proposer_learns_good_steps_beside_the_ones_that_left_them(jsonl):
    paths = {("a", "b"): True, ("a", "c", "d"): False, ("e", "f"): False}
    found, _ = gather(Reason(), data=jsonl([{"problem": "p", "steps": s, "label": v} for s, v in paths.items()]))
    (some,) = lessons(found)
    assert {lesson.good.steps: [state.steps for state in lesson.failed] for lesson in some} == {
        ("a",): [("e",)],
        ("a", "b"): [("a", "c")],
    }


def test_a_proposer_learns_a_move_without_what_the_rules_add_to_it(base, tokenizer):
    found, _ = gather(GAME, practice=30)
    learner = ProposerLearner(labels.split(found, 0, False), Options(model=base()).completed(False, False), GAME, {})
    reply = learner._reply_for(labels.move(GAME, labels.start(GAME, "4 9 10 13"), "13 - 9"))
    assert tokenizer.decode(reply.tokens[-reply.length :]) == "13 - 9 = 4\n"


def test_a_judge_draws_more_at_the_depth_where_it_errs_but_some_at_each(base):
    found, _ = gather(GAME, practice=30)
    split = labels.split([label for label in found if len(label.state.steps) < 3], 0, True)
    memory = {"levels": {"1": {"missed": [True] * 100}, "2": {"missed": [False] * 100}}}
    learner = JudgeLearner(split, Options(model=base(), batch_tokens=1000).completed(True, True), True, memory)
    learner.batch(random.Random(0))
    hard, easy = (len(level["missed"]) - 100 for level in memory["levels"].values())
    assert hard > 2 * easy > 0


def test_a_near_miss_differs_only_at_its_end():
    bad = ["1 2 3", "4 5 7", "4 6 2", "4 6 13", "4 60 1", "9 9 9"]
    level = Level([Example(("4 6 1",), 1, 1, 1), *(Example((text,), 0, 1, 1) for text in bad)], {})
    assert {level.draw(random.Random(seed), others=False)[1].text for seed in range(30)} == {"4 6 2", "4 6 13"}


@given(st.lists(st.integers(0, 5), min_size=1, max_size=20), st.lists(st.integers(0, 5), min_size=1, max_size=20))
def test_auc_is_mann_and_whitneys(good, bad):
    expected = mannwhitneyu(good, bad, method="asymptotic").statistic / len(good) / len(bad)
    assert measures.auc(good + bad, [1] * len(good) + [0] * len(bad)) == pytest.approx(expected)


def test_calibration_finds_the_true_odds_and_never_turns_the_ranking_over():
    chance = random.Random(0)
    rewards = [chance.gauss(5, 3) for _ in range(5000)]
    right = [float(chance.random() < expit(0.7 * reward - 4)) for reward in rewards]
    assert measures.calibration(rewards, right) == pytest.approx((0.7, -4), rel=0.1)
    assert measures.calibration(rewards, [1 - value for value in right])[0] > 0
