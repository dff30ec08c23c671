"""Adds a folder's outcomes up, one problem at a time, so that memory does not grow with the data."""

import bisect
import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence

from thinktree.api import registry
from thinktree.bench import stats
from thinktree.bench.coherence import WINS
from thinktree.bench.diagnosis import CAUSES
from thinktree.bench.folder import Folder
from thinktree.bench.stats import Moments
from thinktree.bench.thresholds import Thresholds
from thinktree.bench.verdict import is_baseline, notes, verdict
from thinktree.core.records import Record
from thinktree.runtime.budget import PICO

FORMAT = 1  # of report.json
COSTS = ("tokens", "usd", "seconds", "nodes")
ROLES = ("method", "ceiling", "control")
SLACK = 0.02  # a share of tokens within which two arms count as equal


class Tally:
    """One arm's sums."""

    def __init__(self) -> None:
        self.means: defaultdict[str, Moments] = defaultdict(Moments)
        self.measures: defaultdict[str, Moments] = defaultdict(Moments)
        self.counts = Counter[str]()
        self.failures = Counter[tuple[str, int | None]]()
        self.judged: defaultdict[int, Counter[tuple[float, bool]]] = defaultdict(Counter)
        self.judge_seconds = 0.0
        self.chains = 0  # the most that one run drew

    def add(self, runs: Sequence[Record]) -> None:
        """The runs of one problem, one for each seed. A run with no answer scores 0 on every measure."""
        for name in ("correct", "any", "vote", *COSTS):
            self.means[name].add(sum(run.get(name) or 0 for run in runs) / len(runs))
        for name in dict.fromkeys(name for run in runs for name in run.get("measures", ())):
            values = [run.get("measures", {}).get(name, _floor(name)) for run in runs]
            known = [value for value in values if value is not None]
            self.counts[f"unrated {name}"] += not known
            if known:
                self.measures[name].add(sum(known) / len(known))
        for run in runs:
            for name in ("illegal", "merged", "judgments", "tie", "checked", "reused", "estimated"):
                self.counts[name] += run.get(name, 0)
            self.counts["out of budget"] += run.get("stopped") == "budget"
            self.counts["proposals"] += run["nodes"] - 1 if "illegal" in run else 0
            self.judge_seconds += run.get("judge_seconds", 0)
            self.chains = max(self.chains, len(run.get("curve", ())))
            if not run["correct"]:
                self.failures[run["cause"], run.get("step")] += 1
            for step, value, good, times in run.get("judged", ()):
                self.judged[step][value, good] += times

    def record(self, settings: Record, seeds: int) -> Record:
        traits, problems, counts = registry.traits(settings["method"]), self.means["correct"].n, self.counts
        rates = {name: stats.rate(self.means[name], seeds) for name in ("correct", "any", "vote")}
        steps = sorted({step for _, step in self.failures if step})
        return {
            "runs": problems * seeds,
            "accuracy": rates["correct"],
            "any_of_b": rates["any"] if not traits.independent else None,
            "pass_at_k": rates["any"] if traits.independent and settings.get("chains", 2) > 1 else None,
            "vote_alone": rates["vote"] if traits.votes else None,
            **{name: stats.average(self.means[name]) for name in COSTS},
            "measures": {name: self._measure(name, problems) for name in self.measures},
            "failures": {cause: sum(n for key, n in self.failures.items() if key[0] == cause) for cause in CAUSES},
            "failures_by_step": {
                str(step): {cause: n for (cause, at), n in self.failures.items() if at == step} for step in steps
            },
            "stopped_by_budget": counts["out of budget"],
            "pruned_on_a_tie": counts["tie"],
            "illegal": counts["illegal"] / counts["proposals"] if counts["proposals"] else None,
            "repeated": counts["merged"] / counts["proposals"] if counts["proposals"] else None,
            "judge": self._judge() if counts["judgments"] or self.judged else None,
            **{name: bool(counts[name]) for name in ("checked", "reused", "estimated")},
        }

    def _measure(self, name: str, problems: int) -> Record:
        values = Moments(*(getattr(self.measures[name], part) for part in ("n", "total", "squares")))
        if (floor := _floor(name)) is not None:
            for _ in range(problems - values.n - self.counts[f"unrated {name}"]):
                values.add(floor)
        return stats.average(values) | {"problems": values.n}

    def _judge(self) -> Record:
        judged, judgments = sum(self.judged.values(), Counter[tuple[float, bool]]()), self.counts["judgments"]
        bins, gap = stats.calibration(judged)
        return {
            "judgments": judgments,
            "seconds": self.judge_seconds / judgments if judgments else None,
            "good": sum(times for (_, good), times in judged.items() if good),
            "bad": sum(times for (_, good), times in judged.items() if not good),
            "auc": stats.auc(judged),
            "auc_by_step": {str(step): stats.auc(self.judged[step]) for step in sorted(self.judged)},
            "calibration_error": gap,
            "calibration": bins,
        }


def _floor(measure: str) -> float | None:
    """For a run that lacks the measure. A comparison that was never made is no loss."""
    return None if measure.startswith(WINS) else 1.0 if measure == "coherence" else 0.0


class Totals:
    """Covers the problems that every arm has finished under every seed, so that all rates are of the same problems."""

    def __init__(self, folder: Folder) -> None:
        self._folder, settings = folder, folder.manifest["settings"]
        self.arms: dict[str, Record] = dict(settings["arms"])
        self.seeds: list[int] = settings["seeds"]
        self._planned = list(self.arms)
        if match := folder.noted("match"):
            like = self.arms[match["like"]]
            shape = {name: value for name, value in like["settings"].items() if not name.startswith("budget_")}
            self.arms[match["name"]] = like | {
                "settings": shape | dict.fromkeys(("samples", "chains"), match["chains"])
            }
        self.tallies = {name: Tally() for name in self.arms}
        self.problems = 0
        for runs in self.finished():
            self.problems += 1
            for name in runs:
                self.tallies[name].add(runs[name])
        self.tallies = {name: t for name, t in self.tallies.items() if 0 < self.problems == t.means["correct"].n}
        voters = [name for name, tally in self.tallies.items() if tally.chains]
        # The vote that the others are held against: one that may use the check as they do, and then the longest.
        self.voter = max(
            voters, key=lambda name: (not self._setting(name, "blind"), self.tallies[name].chains), default=None
        )
        self.curve = self._curve()

    def _setting(self, arm: str, name: str) -> object:
        return self.arms[arm]["settings"].get(name)

    def finished(self) -> Iterator[dict[str, list[Record]]]:
        for _, outcomes in self._folder.problems():
            ended = {key: each for key, each in outcomes.items() if each["state"] != "unfinished"}
            arms = [name for name in self.arms if all((name, seed) in ended for seed in self.seeds)]
            if arms[: len(self._planned)] == self._planned:
                yield {name: [ended[name, seed] for seed in self.seeds] for name in arms}

    def any_worked(self, arms: Collection[str]) -> bool:
        everything = (pair for _, outcomes in self._folder.problems() for pair in outcomes.items())
        return any(arm in arms and outcome["state"] == "done" for (arm, _), outcome in everything)

    def _curve(self) -> list[Record]:
        """Self-consistency with its first 1, 2, ... chains."""
        if not self.voter:
            return []
        sums = [(Moments(), Moments()) for _ in range(self.tallies[self.voter].chains)]
        for runs in self.finished():
            for chains, (tokens, right) in enumerate(sums, 1):
                cost, share = _vote_of(runs[self.voter], chains)
                tokens.add(cost)
                right.add(share)
        return [
            {"chains": chains, "tokens": tokens.mean, "accuracy": stats.rate(right, len(self.seeds))}
            for chains, (tokens, right) in enumerate(sums, 1)
        ]

    def _rivals(self) -> dict[str, float]:
        """The mean tokens of each arm that is to be held against the vote."""
        tokens = {name: tally.means["tokens"].mean for name, tally in self.tallies.items()}
        return {name: mean for name, mean in tokens.items() if mean and not is_baseline(self.arms[name])}

    def chains_to_match(self) -> float | None:
        """How many chains would cost what the dearest method does, with a margin. None if there are enough."""
        dearest = max((mean for name, mean in self._rivals().items() if self.arms[name]["role"] == "method"), default=0)
        costs = [point["tokens"] for point in self.curve]
        if not costs or dearest <= costs[-1] * (1 + SLACK):
            return None
        each = (costs[-1] - costs[0]) / (len(costs) - 1) if len(costs) > 1 else costs[0]
        return float(len(costs) + 1 + 1.15 * (dearest - costs[-1]) / max(each, 1))

    def _equal_chains(self, tokens: float) -> float | None:
        """The length of a vote that costs this much. At 2.25, a quarter of the problems get a third chain."""
        costs = [point["tokens"] for point in self.curve]
        if not costs or not costs[0] * (1 - SLACK) <= tokens <= costs[-1] * (1 + SLACK):
            return None
        at = bisect.bisect_right(costs, tokens)
        return max(at, 1) if at in (0, len(costs)) else at + (tokens - costs[at - 1]) / (costs[at] - costs[at - 1])

    def _against_votes(self, arm: str) -> list[Moments]:
        """How far an arm is ahead of the vote of 1, 2, ... chains."""
        gaps = [Moments() for _ in self.curve]
        for runs in self.finished():
            for chains, gap in enumerate(gaps, 1):
                gap.add(
                    sum(run["correct"] for run in runs[arm]) / len(self.seeds)
                    - _vote_of(runs[self.voter or ""], chains)[1]
                )
        return gaps

    def summary(self) -> Record:
        manifest, names = self._folder.manifest, list(self.tallies)
        equal = {name: chains for name, mean in self._rivals().items() if (chains := self._equal_chains(mean))}
        gaps = {pair: Moments() for pair in itertools.permutations(names, 2)}
        voting_gaps = {name: Moments() for name in equal}
        thresholds = {name: Thresholds(manifest.get("escalations", {}).get(name)) for name in names}
        for runs in self.finished():
            for name in names:
                thresholds[name].add(runs[name], runs)
            shares = {name: sum(run["correct"] for run in runs[name]) / len(self.seeds) for name in names}
            for (first, second), gap in gaps.items():
                gap.add(shares[first] - shares[second])
            for name, chains in equal.items():
                fewer, more = (_vote_of(runs[self.voter or ""], int(chains) + step)[1] for step in (0, 1))
                voting_gaps[name].add(shares[name] - fewer - (more - fewer) * (chains % 1))
        cot = next((name for name in names[::-1] if self._setting(name, "method") == registry.CHAIN), None)
        arms = [
            {"name": name, "role": self.arms[name]["role"], "settings": self.arms[name]["settings"]}
            | self.tallies[name].record(self.arms[name]["settings"], len(self.seeds))
            | ({} if manifest["priced"] else {"usd": None})
            | {
                "thresholds": thresholds[name].record(),
                "vs_cot": stats.difference(gaps[name, cot]) if cot and name != cot else None,
                "vs_voting": stats.difference(voting_gaps[name]) | {"chains": equal[name]} if name in equal else None,
            }
            for name in sorted(names, key=lambda name: ROLES.index(self.arms[name]["role"]))
        ]
        tokens, picodollars, requests = self._folder.noted("spent", (0, 0, 0))
        summary = {
            "format": FORMAT,
            "task": manifest["settings"]["task"],
            "measure": manifest.get("measure", "right"),
            "data": manifest["data"],
            "rows": manifest["rows"],
            "model": next(iter(self.arms.values()))["settings"]["model"],
            "seeds": self.seeds,
            "problems": self.problems,
            "unfinished": manifest["settings"]["problems"] - self.problems,
            "stopped": self._folder.noted("stopped", "interrupted"),
            "bought": {
                "tokens": tokens,
                "usd": picodollars / PICO if manifest["priced"] else None,
                "requests": requests,
            },
            "overspent": self._folder.noted("overspent", None),
            "cot": cot,
            "command": manifest.get("command", {}),
            "arms": arms,
            "voting": self.curve,
        }
        return summary | {"notes": notes(summary), "verdict": verdict(summary, gaps, voting_gaps, self._against_votes)}


def _vote_of(runs: Sequence[Record], chains: int) -> tuple[float, float]:
    """The mean tokens and the share right with the first chains. A run that drew fewer stands as it ended."""
    points = [run["curve"][min(chains, len(run["curve"])) - 1] if run.get("curve") else (0, False) for run in runs]
    return sum(tokens for tokens, _ in points) / len(runs), sum(right for _, right in points) / len(runs)
