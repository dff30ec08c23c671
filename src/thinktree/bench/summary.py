"""Adds a folder's outcomes up, one problem at a time. Of each it keeps only the scores that the verdict compares."""

import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean

from thinktree import stats
from thinktree.bench import gym
from thinktree.bench.candidates import RIGHT, Candidate, Field
from thinktree.bench.coherence import WINS
from thinktree.bench.command import flags
from thinktree.bench.diagnosis import CAUSES
from thinktree.bench.folder import Folder
from thinktree.bench.notes import notes
from thinktree.bench.problems import Problem
from thinktree.bench.thresholds import Thresholds, escalated, is_kept
from thinktree.bench.verdict import is_baseline, verdict
from thinktree.config import registry
from thinktree.core.records import Record
from thinktree.runtime.budget import FREE, PICO
from thinktree.stats import Moments

FORMAT = 1  # of report.json
COSTS = ("tokens", "usd", "seconds", "nodes")
ROLES = ("method", "ceiling", "control")
SLACK = 0.02  # a share of tokens within which two arms count as equal
SHORT_VOTES = (*range(2, 17), 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768)  # the lengths that may be advised


class Tally:
    """One arm's sums."""

    def __init__(self) -> None:
        self.means: defaultdict[str, Moments] = defaultdict(Moments)
        self.measures: defaultdict[str, Moments] = defaultdict(Moments)
        self.counts = Counter[str]()
        self.failures = Counter[tuple[str, int | None]]()
        self.judged: defaultdict[int, Counter[tuple[float, bool]]] = defaultdict(Counter)
        self.judge_seconds = 0.0
        self.not_shares: set[str] = set()  # measures that do not run from 0 up to 1 for a right answer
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
            for name, value in run.get("measures", {}).items():
                if value is None or not 0 <= value <= 1 or (run["correct"] and value < 1):
                    self.not_shares.add(name)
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
        self._seconds: dict[str, str] = folder.manifest.get("escalations", {})  # each arm's twin on the second model
        self._commands: Record = folder.noted("commands", {})
        self._options: Record = dict(self._commands.get("alone", {}))
        if match := folder.noted("match"):
            # It ran on the first model, even where an earlier release named the second's arm.
            first = next((name for name, twin in self._seconds.items() if twin == match["like"]), match["like"])
            like = self.arms[first]
            if options := self._options.get(first):
                unbounded = {name: value for name, value in options.items() if not name.startswith("budget_")}
                self._options[match["name"]] = unbounded | {"samples": match["chains"]}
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
        voters = [name for name, tally in self.tallies.items() if tally.chains and not self._is_second(name)]
        # The vote that the others are held against: one that may use the check as they do, and then the longest.
        self.voter = max(
            voters, key=lambda name: (not self._setting(name, "blind"), self.tallies[name].chains), default=None
        )
        self.curve = self._curve()

    def _setting(self, arm: str, name: str) -> object:
        return self.arms[arm]["settings"].get(name)

    def _is_second(self, arm: str) -> bool:
        return arm in self._seconds.values()

    def finished(self) -> Iterator[dict[str, list[Record]]]:
        return (runs for _, runs in self._finished_problems())

    def _finished_problems(self) -> Iterator[tuple[Problem, dict[str, list[Record]]]]:
        for problem, outcomes in self._folder.problems():
            ended = {key: each for key, each in outcomes.items() if each["state"] != "unfinished"}
            arms = [name for name in self.arms if all((name, seed) in ended for seed in self.seeds)]
            if arms[: len(self._planned)] == self._planned:
                yield problem, {name: [ended[name, seed] for seed in self.seeds] for name in arms}

    def _families(self) -> Record:
        """Each arm's accuracy on each family of reasoning-gym's problems."""
        shares: defaultdict[str, defaultdict[str, Moments]] = defaultdict(lambda: defaultdict(Moments))
        for problem, runs in self._finished_problems():
            source = gym.source_of(problem.target)
            if source:
                for name in self.tallies:
                    shares[source.family][name].add(fmean(run["correct"] for run in runs[name]))
        return {
            family: {name: stats.rate(share, len(self.seeds)) for name, share in by_arm.items()}
            for family, by_arm in shares.items()
        }

    def _bill(self, cost: Sequence[int]) -> Record:
        tokens, picodollars, requests = cost
        usd = picodollars / PICO if self._folder.manifest["priced"] else None
        return {"tokens": tokens, "usd": usd, "requests": requests}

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
        """The mean tokens of each arm that is to be held against the vote. Another model's are not alike."""
        tokens = {name: t.means["tokens"].mean for name, t in self.tallies.items() if not self._is_second(name)}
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

    def _partial_scores(self) -> list[str]:
        """The grader's measures of how much of the returned answer is right."""
        tallies = self.tallies.values()
        names = dict.fromkeys(name for tally in tallies for name in tally.measures)
        others = {"coherence", "after"}.union(*(tally.not_shares for tally in tallies))
        return [name for name in names if name not in others and not name.startswith((WINS, "best visited"))]

    def _field(self, arms: Sequence[Record], cot: str | None) -> Field | None:
        """None if there is nothing to compare."""
        partial = self._partial_scores()
        alone = {arm["name"]: self._alone(arm) for arm in arms}
        methods = [each for each in alone.values() if each.arm["role"] == "method"]
        if len(methods) < 2:
            return None
        escalating = [self._escalating(each) for each in methods if each.name in self._seconds]
        votes = [] if partial or not self.voter else self._votes(alone[self.voter])  # a curve has no partial scores
        for runs in self.finished():
            for name, each in alone.items():
                each.add(runs[name], partial)
            for each in escalating:
                self._add_escalating(each, runs, partial)
            for each in votes:
                each.scores[RIGHT].append(_vote_of(runs[each.arm["name"]], each.chains or 1)[1])
        escalating = [each for each in escalating if each.second_tokens]
        first = [each for each in methods if not self._is_second(each.name)]
        base = alone[cot] if cot else min(first, key=lambda each: each.cost)
        rivals = [each for each in methods if each is not base]
        thresholds = sum(len(each.arm["thresholds"]["points"]) if each.arm["thresholds"] else 1 for each in escalating)
        controls = [each for each in alone.values() if each.arm["role"] == "control" and not each.tokens]
        return Field(base, rivals + escalating, len(rivals) + thresholds, votes, controls, [RIGHT, *partial])

    def _alone(self, arm: Record) -> Candidate:
        name, tokens = arm["name"], arm["tokens"]["value"]
        usd = arm["usd"] and arm["usd"]["value"]
        return Candidate(name, arm, self._options.get(name), tokens, usd, tokens if self._is_second(name) else 0)

    def _escalating(self, first: Candidate) -> Candidate:
        """An arm with the second model behind it, at the threshold that was found. `_add_escalating` adds its cost."""
        below = first.arm["thresholds"]["recommended"] if first.arm["thresholds"] else 0.0
        second = self._setting(self._seconds[first.name], "model")
        when = f"below an agreement of {below:g}" if below else "where it finds no answer"
        options = self._commands.get("escalating", {}).get(first.name)
        return Candidate(
            f"{first.name}, escalating to {second} {when}",
            first.arm,
            options and options | {"escalate_below": below},
            first.tokens,
            first.usd,
            escalate_below=below,
        )

    def _add_escalating(self, candidate: Candidate, runs: dict[str, list[Record]], partial: Sequence[str]) -> None:
        name, below = candidate.arm["name"], candidate.escalate_below or 0
        pairs = list(zip(runs[name], runs[self._seconds[name]], strict=True))
        candidate.add([escalated(run, second, below) for run, second in pairs], partial)
        share = 1 / (self.problems * len(self.seeds))
        for second in (second for run, second in pairs if not is_kept(run, below)):
            candidate.tokens += share * second.get("tokens", 0)
            candidate.second_tokens += share * second.get("tokens", 0)
            if candidate.usd is not None:
                candidate.usd += share * (second.get("usd") or 0)

    def _votes(self, voter: Candidate) -> list[Candidate]:
        """The vote cut short. Its dollars are taken to fall with its tokens."""
        votes = []
        for point in self.curve[:-1]:
            chains, tokens = point["chains"], point["tokens"]
            if chains in SHORT_VOTES:
                options = voter.options and voter.options | {"samples": chains}
                usd = voter.usd and voter.usd * tokens / voter.tokens
                name = f"{registry.VOTE} with {chains} chains"
                votes.append(Candidate(name, voter.arm, options, tokens, usd, chains=chains))
        return votes

    def _cot(self) -> str | None:
        """The baseline: one chain of the first model."""
        chains = [name for name in self.tallies if self._setting(name, "method") == registry.CHAIN]
        chains = [name for name in chains if not self._is_second(name)]
        return registry.CHAIN if registry.CHAIN in chains else next(reversed(chains), None)

    def summary(self) -> Record:
        manifest, names = self._folder.manifest, list(self.tallies)
        equal = {name: chains for name, mean in self._rivals().items() if (chains := self._equal_chains(mean))}
        cot = self._cot()
        gaps = {name: Moments() for name in names if cot and name != cot}
        voting_gaps = {name: Moments() for name in equal}
        thresholds = {name: Thresholds(self._seconds.get(name)) for name in names}
        for runs in self.finished():
            for name in names:
                thresholds[name].add(runs[name], runs)
            shares = {name: sum(run["correct"] for run in runs[name]) / len(self.seeds) for name in names}
            for name, gap in gaps.items():
                gap.add(shares[name] - shares[cot or ""])
            for name, chains in equal.items():
                fewer, more = (_vote_of(runs[self.voter or ""], int(chains) + step)[1] for step in (0, 1))
                voting_gaps[name].add(shares[name] - fewer - (more - fewer) * (chains % 1))
        arms = [
            {"name": name, "role": self.arms[name]["role"], "settings": self.arms[name]["settings"]}
            | self.tallies[name].record(self.arms[name]["settings"], len(self.seeds))
            | ({} if manifest["priced"] else {"usd": None})
            | {
                "thresholds": thresholds[name].record(),
                "vs_cot": stats.difference(gaps[name]) if name in gaps else None,
                "vs_voting": stats.difference(voting_gaps[name]) | {"chains": equal[name]} if name in equal else None,
            }
            for name in sorted(names, key=lambda name: ROLES.index(self.arms[name]["role"]))
        ]
        spent, unanswered = self._folder.noted("spent", FREE), self._folder.noted("unanswered", FREE)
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
            "bought": self._bill([whole - part for whole, part in zip(spent, unanswered, strict=True)]),
            "unanswered": self._bill(unanswered),
            "overspent": self._folder.noted("overspent", None),
            "cot": cot,
            "command": {name: flags(options) for name, options in self._options.items() if options},
            "arms": arms,
            "families": self._families(),
            "voting": self.curve,
        }
        field = self._field(arms, cot)
        summary["verdict"] = verdict(summary, field, voting_gaps)
        return summary | {"notes": notes(summary, field, self._commands)}


def _vote_of(runs: Sequence[Record], chains: int) -> tuple[float, float]:
    """The mean tokens and the share right with the first chains. A run that drew fewer stands as it ended."""
    points = [run["curve"][min(chains, len(run["curve"])) - 1] if run.get("curve") else (0, False) for run in runs]
    return sum(tokens for tokens, _ in points) / len(runs), sum(right for _, right in points) / len(runs)
