"""The intervals against SciPy and against simulation, and the verdict on made-up results."""

import itertools
import random
from collections import Counter

import pytest
import scipy.stats

from thinktree import ScriptedModel, stats
from thinktree.bench import bench


def moments(values):
    sums = stats.Moments()
    for value in values:
        sums.add(value)
    return sums


@pytest.mark.parametrize(("right", "n"), [(0, 1), (0, 10), (3, 10), (62, 100), (50, 50)])
def test_a_rate_has_wilsons_interval(right, n):
    expected = scipy.stats.binomtest(right, n).proportion_ci(method="wilson")
    rate = stats.rate(moments([1] * right + [0] * (n - right)))
    assert (rate["low"], rate["high"]) == pytest.approx(tuple(expected))


def test_seeds_that_only_repeat_a_result_do_not_narrow_it():
    shares = moments([1] * 6 + [0] * 4)
    assert stats.rate(shares, seeds=5) == stats.rate(shares, seeds=1)
    assert stats.rate(moments([0.6] * 10), seeds=5) == pytest.approx(stats.rate(moments([1] * 30 + [0] * 20)))


@pytest.mark.parametrize(("problems", "seeds"), [(10, 1), (60, 1), (20, 5), (60, 5)])
def test_intervals_cover_the_truth_when_problems_differ_in_difficulty(problems, seeds):
    dice, covered = random.Random(1), Counter()
    for _ in range(600):
        odds = [dice.betavariate(0.5, 0.5) for _ in range(problems)]  # a mean of 1/2; its squares' is 3/8
        a, b = ([sum(dice.random() < p**power for _ in range(seeds)) / seeds for p in odds] for power in (1, 2))
        rate, gap = stats.rate(moments(a), seeds), stats.difference(moments(x - y for x, y in zip(a, b, strict=True)))
        covered.update(rate=rate["low"] <= 1 / 2 <= rate["high"], gap=gap["low"] <= 1 / 8 <= gap["high"])
    assert 0.92 < covered["rate"] / 600 < 0.99 and covered["gap"] / 600 > 0.92


def test_a_few_like_problems_prove_nothing():
    assert stats.difference(moments([1] * 3))["low"] < 0 < stats.difference(moments([1] * 8))["low"]


@pytest.mark.parametrize("alpha", [0.05, 0.01])
def test_a_difference_leaves_out_zero_only_if_the_exact_test_agrees(alpha):
    for wins, losses, ties in itertools.product(range(1, 16), range(6), (0, 1, 30)):
        gaps = [1] * wins + [-1] * losses + [0] * ties
        ahead, behind = (stats.difference(moments(sign * gap for gap in gaps), alpha) for sign in (1, -1))
        assert ahead["low"] == pytest.approx(-behind["high"])
        assert ahead["low"] <= 0 or scipy.stats.binomtest(wins, wins + losses).pvalue < alpha


def test_partial_scores_rarely_show_a_difference_where_there_is_none():
    dice = random.Random(3)
    for problems in (4, 6, 9):
        sizes = [dice.uniform(0.3, 1) for _ in range(problems)]
        flips = itertools.product(*((size, -size) for size in sizes))
        assert sum(stats.difference(moments(gaps))["low"] > 0 for gaps in flips) / 2**problems <= 0.025


def test_means_and_auc_agree_with_scipy():
    dice = random.Random(2)
    good, bad = ([round(dice.betavariate(a, 2), 1) for _ in range(200)] for a in (3, 2))
    judged = Counter([(value, True) for value in good] + [(value, False) for value in bad])
    assert stats.auc(judged) == pytest.approx(scipy.stats.mannwhitneyu(good, bad).statistic / 200**2)
    assert stats.auc(Counter({(0.5, True): 3})) is None
    mean = stats.average(moments(good))
    assert (mean["low"], mean["high"]) == pytest.approx(tuple(scipy.stats.ttest_1samp(good, 0).confidence_interval()))


def test_calibration_is_the_gap_between_scores_and_truth():
    bins, gap = stats.calibration(Counter({(1.0, True): 3, (1.0, False): 3, (0.25, True): 1, (0.25, False): 3}))
    assert [(b["score"], b["good"]) for b in bins] == [(0.25, 0.25), (1.0, 0.5)] and gap == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("rows", "chain", "revision", "use", "words"),
    [
        (40, 0.0, 1.0, "refine", "from self-consistency at equal tokens by"),
        (3, 0.0, 1.0, None, "The data cannot yet tell"),
        (120, 1.0, 1.0, "cot", "Use cot"),
        (100, 0.3, 0.3, "self-consistency", "Use self-consistency"),
    ],
)
def test_the_verdict_follows_the_evidence(rows, chain, revision, use, words):
    def script(prompt, seed):
        dice = random.Random(f"{prompt} {seed}")
        return "yes" if dice.random() < (revision if "was tried" in prompt else chain) else f"no {dice.random():.3f}"

    report = bench(
        [f"Riddle {n}" for n in range(rows)],
        model=ScriptedModel(script),
        check=lambda problem, answer: answer == "yes",
        method=["cot", "self-consistency", "refine"],
        depth=3,
        trees=0,
    )
    assert report.summary["verdict"]["use"].startswith(use) if use else report.summary["verdict"]["use"] is None
    assert words in report.verdict
