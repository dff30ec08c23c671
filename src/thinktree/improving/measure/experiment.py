"""Measures the start, then the finalists against it, so that no gain that is reported is noise."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median, stdev
from typing import Any

from thinktree.core.abilities import Finding, Observe
from thinktree.core.errors import InputError
from thinktree.core.text import clip, count
from thinktree.core.tree import Node
from thinktree.improving.measure import guards
from thinktree.improving.measure.counts import could_not_collect
from thinktree.improving.measure.evidence import Evidence
from thinktree.improving.measure.lab import SECONDS, TIMED_OUT, Commands, Lab, Trial
from thinktree.improving.measure.obstacles import obstacle
from thinktree.improving.measure.reports import FAILED, PASSED
from thinktree.improving.source.files import size
from thinktree.runtime.sampler import digest

STEADY, NOISY = 3, 8  # runs of a version: while it gives the same each time, and once it does not
FINALISTS = 4
UPSETS = 6  # of the 64 pairs of runs, those that the start may win. Noise alone does so well 2 times in 1,000
SLACK, LEAST_SECONDS = 10, 3.0  # a candidate may take this many times as long as the start, and at least this long
MARGIN = 1.5  # confirming may take this many times as long as the start's runs suggest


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
        self.held_out: list[Trial] = []  # of the start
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
                    self._refuse_unless_hang(trial)
                    break
            if commands.holdout and not dry:
                self.held_out.append(await self._measure(observe, "", holdout=True))
                self._refuse(self.held_out[0], "the holdout")
                if self.held_out[0].code == TIMED_OUT != starts[0].code:
                    self._refuse_unless_hang(self.held_out[0], "holdout")
        except _Stopped:
            return False
        if not commands.seconds and starts[0].code == TIMED_OUT:
            self._lab.seconds = SECONDS / SLACK
        elif not commands.seconds:
            slowest = max(trial.seconds for trial in (*starts, *self.held_out))
            self._lab.seconds = max(LEAST_SECONDS, SLACK * slowest, 0 if starts[0].tests > 1 or commands.metric else 10)
        return True

    def _refuse(self, trial: Trial, what: str) -> None:
        said, hint = (
            clip(trial.output[-400:], 400) or "(nothing)",
            "Commands run in a copy, with no network unless --allow-network.",
        )
        tested = {PASSED, FAILED} & set(trial.checked.tests.values() if trial.checked else ())
        lacking = trial.code and obstacle(
            trial.code, trial.output, self._files[""], self._lab.project.copied, bool(tested)
        )
        if lacking:
            raise InputError(f"The command cannot be run: {lacking}")
        if trial.gated and trial.code == TIMED_OUT:
            raise InputError(self._too_slow("check"))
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

    def _refuse_unless_hang(self, trial: Trial, what: str = "check") -> None:
        """An endless loop can be the bug, but a command that is only slow is not."""
        seen, limited = trial.checked, bool(self._commands.seconds)
        if seen is None:  # a function cannot be looked into, and a stored run may predate the evidence
            hangs = limited or not callable(self._commands.check)
        else:
            # Only Python's stack is sampled, so a loop in other code cannot be ruled out.
            unseen = any(path.endswith(guards.CODE) and not path.endswith(".py") for path in self._files[""])
            hangs = bool(seen.hung_test or (limited and (seen.busy_in or unseen)))
        if not hangs:
            raise InputError(self._too_slow(what))
        where = f" in {seen.busy_in}" if seen and seen.busy_in else ""
        logging.getLogger("thinktree").warning(
            "The %s hangs%s, which is taken for the bug. If it is just slow, raise --check-seconds.", what, where
        )

    def _too_slow(self, what: str) -> str:
        message = (
            f"The {what} timed out: it did not finish within {self._lab.seconds:.3g} seconds on the files as they are."
        )
        if self._commands.seconds or self._commands.metric:
            return f"{message} Raise --check-seconds."
        return f"{message} Set --check-seconds: higher if it is slow, or to what it should take if it hangs on a bug."

    def judged(self, trial: Trial, diff: str, holdout: bool = False) -> Trial:
        """A candidate cannot win by changing other files, by keeping tests from running, or by printing a score."""
        starts = self.held_out if holdout else self.starts
        if not starts:
            return trial
        trial = trial.in_unit_of(starts[0])
        usual = {path for each in (*self.starts, *self.held_out) for path in each.touched}
        if touched := sorted(set(trial.touched) - usual):
            return Trial(False, 0.0, f"When it ran it changed {clip(', '.join(touched), 200)}, which is not allowed.")
        if trial.passed:
            flaw = self._trick(trial, diff, starts) or _dodged_test(trial, starts)
            return Trial(False, 0.0, f"{trial.output}\n{flaw}".strip()) if flaw else trial
        if trial.tests < starts[0].tests:
            return trial._replace(share=trial.share * trial.tests / starts[0].tests)
        return trial

    def _trick(self, trial: Trial, diff: str, starts: Sequence[Trial]) -> str:
        changed, found = guards.changes(self._files[""], self._files[diff]), ""
        if self._commands.check:
            before = [start.checked or Evidence() for start in starts]
            found = guards.trick(before, trial.checked or Evidence(), changed, scores=False)
        if self._commands.metric and not found:
            before = [start.scored or Evidence() for start in starts]
            found = guards.trick(before, trial.scored or Evidence(), changed, scores=True)
        return found

    async def _measure(self, observe: Observe, diff: str, holdout: bool = False) -> Trial:
        name = f"{self._name} {digest(ascii(diff))} {holdout} {next(self._runs)}"
        starts = self.held_out if holdout else self.starts
        found = await observe(name, lambda: self._lab.run(self._files[diff], holdout, sample=not starts))
        if found is None:
            raise _Stopped
        trial = Trial.load(found)
        if diff:
            return self.judged(trial, diff, holdout)
        return trial.in_unit_of(starts[0]) if starts else trial

    def seconds_to_confirm(self, finished: Sequence[Node]) -> float:
        """What one finalist needs, by how long the start took. With no finalist it is nothing."""
        if not any(map(self._contends, finished)):
            return 0.0
        steady, versions = _is_steady(self.starts), 2 if self._commands.sign else 1
        repeats = (STEADY if steady else NOISY) * versions * _elapsed(self.starts)
        holdouts = (1 if steady else 2 * STEADY - 1) * _elapsed(self.held_out)
        return MARGIN * (repeats + holdouts)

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
        sign = self._commands.sign
        return sorted(filter(self._contends, finished), key=lambda n: (-sign * (n.metric or 0), size(n.answer or "")))

    def _contends(self, node: Node) -> bool:
        sign = self._commands.sign
        if node.fate != "answer" or not (sign and self.starts):
            return node.fate == "answer"
        return node.metric is not None and sign * node.metric > sign * _middle(self.starts)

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
        own, start = list[Trial](), self.held_out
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
        unconfirmed = [node for node in self._contenders(finished) if node not in refuted]
        if unconfirmed and len(refuted) < FINALISTS:
            return Finding("no_answer", self._unconfirmed(unconfirmed[0]), unconfirmed[0], None, figures)
        closest = self._finalists[0].node if self._finalists else max(tried, key=lambda node: node.value, default=None)
        if self._finalists:
            return Finding(
                "no_answer", f"No change: the best candidate {self._finalists[0].flaw}.", closest, None, figures
            )
        goal = f"beat the start's score of {before:.6g} beyond its noise" if sign else "passed the check"
        return Finding(
            "no_answer", f"No change: none of {count(len(tried), 'candidate')} {goal}.", closest, None, figures
        )

    def _unconfirmed(self, node: Node) -> str:
        did = (
            "passed the check"
            if node.metric is None
            else f"scored {node.metric:.6g} against {_middle(self.starts):.6g}"
        )
        needs = "its repeat runs and the holdout" if self._commands.holdout else "its repeat runs"
        return (
            f"No change: a candidate {did}, but is not confirmed without {needs}. `thinktree resume` goes on from here."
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
        text = f"The score went from {figures['before']:.6g} to {figures['after']:.6g} ({noise})."
        return text + (f" On the holdout it went from {held['before']:.6g} to {held['after']:.6g}." if held else "")


def _dodged_test(trial: Trial, starts: Sequence[Trial]) -> str:
    """Tests are compared by name, and counted only where the runner gave no whole list of names."""
    start, own = starts[0], trial.checked or Evidence()
    before = [each.checked or Evidence() for each in starts]
    if flaw := guards.dodged_test(before, own, start.passed):
        return flaw
    if (before[0].tests and not own.cut) or "--- FAIL:" in start.output or (own.cut and "test result:" in trial.output):
        return ""  # Go counts only failures, and the end of Cargo's output only its last binaries
    least = 1 if could_not_collect(start.output) else start.tests
    return f"Only {trial.tests} of the {start.tests} tests ran." if trial.tests < least else ""


def _elapsed(trials: Sequence[Trial]) -> float:
    return median(trial.elapsed or trial.seconds for trial in trials) if trials else 0.0


def _values(trials: Sequence[Trial]) -> list[float]:
    return [trial.share if trial.metric is None else trial.metric for trial in trials]


def _is_steady(trials: Sequence[Trial]) -> bool:
    return len({trial.metric for trial in trials}) <= 1


def _middle(trials: Sequence[Trial]) -> float:
    return median(_values(trials))


def _spread(trials: Sequence[Trial]) -> float:
    """The standard deviation."""
    return stdev(_values(trials)) if len(trials) > 1 else 0.0
