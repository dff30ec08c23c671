"""Measures the start, then the finalists against it, so that no gain that is reported is noise."""

import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median, stdev
from typing import Any

from thinktree.core.abilities import Finding, Observe
from thinktree.core.errors import InputError
from thinktree.core.text import clip, count
from thinktree.core.tree import Node
from thinktree.runtime.sampler import digest
from thinktree.tasks.edit.files import size
from thinktree.tasks.edit.lab import SECONDS, TIMED_OUT, Commands, Lab, Trial

STEADY, NOISY = 3, 8  # runs of a version: while it gives the same each time, and once it does not
FINALISTS = 4
UPSETS = 6  # of the 64 pairs of runs, those that the start may win. Noise alone does so well 2 times in 1,000
SLACK, LEAST_SECONDS = 10, 3.0  # a candidate may take this many times as long as the start, and at least this long


class _Stopped(Exception):
    """The run's time ran out, or it was interrupted."""


@dataclass
class _Finalist:
    node: Node
    own: list[Trial] = field(default_factory=list)
    start: list[Trial] = field(default_factory=list)  # run in turn with its own
    holdout: tuple[float, float] | None = None  # the start's and its own
    flaw: str = ""
    confirmed: bool = False


class Experiment:
    def __init__(self, lab: Lab, commands: Commands, files: Mapping[str, Mapping[str, bytes]], name: str) -> None:
        """`files` holds each version's bytes by its diff. `name` changes when the project or the commands do."""
        self._lab, self._commands, self._files, self._name = lab, commands, files, name
        self.starts: list[Trial] = []
        self._held_out: list[Trial] = []  # of the start
        self._finalists: list[_Finalist] = []
        self._runs = itertools.count()

    async def begin(self, observe: Observe, dry: bool) -> bool:
        """Measure the start, and refuse commands that could not judge a candidate. False if the run stopped first."""
        commands, starts = self._commands, self.starts
        try:
            while len(starts) < (1 if dry else STEADY if _is_steady(starts) else NOISY):
                starts.append(trial := await self._measure(observe, ""))
                self._refuse(trial, "the start")
                if trial.passed != starts[0].passed:
                    raise InputError("The check is flaky: on the same files it both passed and failed. Make it steady.")
                if trial.code == TIMED_OUT:
                    break
            if commands.holdout and not dry:
                self._held_out.append(await self._measure(observe, "", holdout=True))
                self._refuse(self._held_out[0], "the holdout")
        except _Stopped:
            return False
        if not commands.seconds and starts[0].code == TIMED_OUT:
            self._lab.seconds = SECONDS / SLACK
            logging.getLogger("thinktree").warning(
                "The check did not finish in %d seconds, which is taken for the bug. If it is just slow, set "
                "--check-seconds.", SECONDS
            )  # fmt: skip
        elif not commands.seconds:
            slowest = max(trial.seconds for trial in (*starts, *self._held_out))
            self._lab.seconds = max(LEAST_SECONDS, SLACK * slowest, 0 if starts[0].tests > 1 or commands.metric else 10)
        return True

    def _refuse(self, trial: Trial, what: str) -> None:
        said, hint = (
            clip(trial.output[-400:], 400) or "(nothing)",
            "Commands run in a copy, with no network unless --allow-network.",
        )
        if trial.code in (126, 127) or re.search(r"(?m)^\S+: (?:can't open file|No module named) ", trial.output):
            raise InputError(f"The command cannot be run: {said}. Check its spelling and path.")
        if trial.gated:
            raise InputError(
                f"The start fails its gate, so it has no score. Make --check pass first. It printed: {said}"
            )
        if self._commands.metric and trial.metric is None:
            remedy = (
                "Raise --check-seconds."
                if trial.code == TIMED_OUT
                else f"It must exit with 0 and print a finite number last. {hint}"
            )
            raise InputError(f"The command gives no score for {what}. It printed: {said} {remedy}")

    def judged(self, trial: Trial) -> Trial:
        """A candidate cannot win by changing other files, or by keeping tests from running."""
        if not self.starts:
            return trial
        start, usual = self.starts[0], {path for each in (*self.starts, *self._held_out) for path in each.touched}
        if touched := sorted(set(trial.touched) - usual):
            return Trial(False, 0.0, f"When it ran it changed {clip(', '.join(touched), 200)}, which is not allowed.")
        if trial.passed and trial.tests < start.tests and "error" not in start.output.rpartition("\n")[2]:
            return Trial(False, 0.0, f"Only {trial.tests} of the {start.tests} tests ran.\n{trial.output}")
        return (
            trial
            if trial.passed or trial.tests >= start.tests
            else trial._replace(share=trial.share * trial.tests / start.tests)
        )

    async def _measure(self, observe: Observe, diff: str, holdout: bool = False) -> Trial:
        name = f"{self._name} {digest(ascii(diff))} {holdout} {next(self._runs)}"
        if (found := await observe(name, lambda: self._lab.run(self._files[diff], holdout))) is None:
            raise _Stopped
        return self.judged(Trial(*found)) if diff and not holdout else Trial(*found)

    async def confirm(self, finished: Sequence[Node], observe: Observe) -> None:
        try:
            for node in self._contenders(finished)[:FINALISTS]:
                self._finalists.append(finalist := _Finalist(node))
                finalist.flaw = await self._repeat(finalist, observe) or await self._hold_out(finalist, observe)
                finalist.confirmed = not finalist.flaw
                if finalist.confirmed and _is_steady(finalist.own) and not self._only_ties(finalist):
                    return
        except _Stopped:
            self._finalists.pop()

    def _contenders(self, finished: Sequence[Node]) -> list[Node]:
        """The best first, and of equals the smallest diff."""
        sign, nodes = self._commands.sign, [node for node in finished if node.fate == "answer"]
        if sign and self.starts:
            nodes = [n for n in nodes if n.metric is not None and sign * n.metric > sign * _middle(self.starts)]
        return sorted(nodes, key=lambda node: (-sign * (node.metric or 0), size(node.answer or "")))

    async def _repeat(self, finalist: _Finalist, observe: Observe) -> str:
        own, start, sign = finalist.own, finalist.start, self._commands.sign
        while len(own) < (STEADY if _is_steady(own) and _is_steady([*self.starts, *start]) else NOISY):
            start += [await self._measure(observe, "")] if sign else []
            own.append(await self._measure(observe, finalist.node.answer or ""))
            if not all(trial.passed for trial in (own[-1], *start[-1:])):
                return "passed once, but not when it was run again"
            if sign and self._upsets(own, start) > (
                UPSETS if len(own) > STEADY or not _is_steady([*self.starts, *start]) or not _is_steady(own) else 0
            ):
                return "was not better than the start beyond the noise when both were run again"
        return ""

    def _upsets(self, own: Sequence[Trial], start: Sequence[Trial]) -> float:
        """Mann and Whitney's U: the pairs of runs that the start wins, with a tie as half."""
        gaps = [self._commands.sign * ((a.metric or 0) - (b.metric or 0)) for a in own for b in start]
        return sum((gap < 0) + (gap == 0) / 2 for gap in gaps)

    async def _hold_out(self, finalist: _Finalist, observe: Observe) -> str:
        if not self._commands.holdout:
            return ""
        own, start = list[Trial](), self._held_out
        while len(own) < (1 if _is_steady(finalist.own) else STEADY):
            start += [await self._measure(observe, "", holdout=True)] if len(start) <= len(own) else []
            own.append(await self._measure(observe, finalist.node.answer or "", holdout=True))
        finalist.holdout = _middle(start), _middle(own)
        if not all(trial.passed for trial in own):
            return "fails the holdout"
        worse = self._commands.sign and self._upsets(own, start) == len(own) * len(start)
        return f"is worse on the holdout, at {_middle(own):.6g} against {_middle(start):.6g}" if worse else ""

    def _only_ties(self, finalist: _Finalist) -> bool:
        sign = self._commands.sign
        return bool(sign and finalist.holdout and sign * finalist.holdout[1] <= sign * finalist.holdout[0])

    def finding(self, finished: Sequence[Node]) -> Finding:
        sign, tried = self._commands.sign, [node for node in finished if node.fate != "merged"]
        if not self.starts:
            return Finding("no_answer", "The start was not measured.")
        before = _middle(self.starts)
        figures: dict[str, Any] = {
            "before": before,
            "after": before,
            "spread": _spread(self.starts),
            "runs": len(tried),
        }
        if confirmed := [each for each in self._finalists if each.confirmed]:
            best = min(confirmed, key=lambda each: (self._only_ties(each), -sign * _middle(each.own)))
            start = best.start or self.starts
            figures |= {
                "before": _middle(start),
                "after": _middle(best.own),
                "spread": max(_spread(start), _spread(best.own)),
            }
            figures |= {"holdout": dict(zip(("before", "after"), best.holdout, strict=True))} if best.holdout else {}
            return Finding(
                "answered" if sign else "solved",
                self._gain(figures, len(best.own)),
                best.node,
                best.node.answer,
                figures,
            )
        refuted = {each.node for each in self._finalists}
        unconfirmed = (
            [node for node in self._contenders(finished) if node not in refuted] if len(refuted) < FINALISTS else []
        )
        if (
            unconfirmed
            and (node := unconfirmed[0])
            and abs((node.metric or 0) - before) >= 5 * figures["spread"] * abs(sign)
        ):
            figures["after"] = node.metric if sign else 1.0
            also = " or on the holdout" if self._commands.holdout else ""
            reason = f"{self._gain(figures, 1)} There was no time to run it again{also}."
            return Finding("answered" if sign else "solved", reason, node, node.answer, figures)
        closest = self._finalists[0].node if self._finalists else max(tried, key=lambda node: node.value, default=None)
        if self._finalists:
            return Finding(
                "no_answer", f"No change: the best candidate {self._finalists[0].flaw}.", closest, None, figures
            )
        goal = f"beat the start's score of {before:.6g} beyond its noise" if sign else "passed the check"
        return Finding(
            "no_answer", f"No change: none of {count(len(tried), 'candidate')} {goal}.", closest, None, figures
        )

    def _gain(self, figures: Mapping[str, Any], runs: int) -> str:
        held = figures.get("holdout")
        if not self._commands.sign:
            share = f"only {figures['before']:.0%} of its tests did" if self.starts[0].tests else "it failed"
            return f"The check passes. Before, {share}." + " The holdout passes too." * bool(held)
        noise = (
            f"medians of {runs} runs in turn, which vary by {figures['spread']:.2g}"
            if figures["spread"]
            else "the same in every run"
        )
        text = f"The score went from {figures['before']:.6g} to {figures['after']:.6g}" + (
            f" ({noise})." if runs > 1 else "."
        )
        return text + (f" On the holdout it went from {held['before']:.6g} to {held['after']:.6g}." if held else "")


def _values(trials: Sequence[Trial]) -> list[float]:
    return [trial.share if trial.metric is None else trial.metric for trial in trials]


def _is_steady(trials: Sequence[Trial]) -> bool:
    return len({trial.metric for trial in trials}) <= 1


def _middle(trials: Sequence[Trial]) -> float:
    return median(_values(trials))


def _spread(trials: Sequence[Trial]) -> float:
    """The standard deviation."""
    return stdev(_values(trials)) if len(trials) > 1 else 0.0
