"""Says how a run of `improve` ended, by what has been measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from thinktree.core.ending import Ending
from thinktree.core.gist import pair_apart, scores_apart
from thinktree.core.text import clip, count
from thinktree.core.tree import Node, Tree
from thinktree.improving.measure import progress
from thinktree.improving.measure.baseline import Baseline
from thinktree.improving.measure.commands import middle, names_a_time, spread
from thinktree.improving.measure.finalists import Finalist, Finalists
from thinktree.improving.measure.guards import CODE
from thinktree.improving.review.reviewer import Reviewer
from thinktree.improving.source.files import changed, size
from thinktree.runtime.climb import Climb
from thinktree.runtime.confidence import TESTED

NOTHING_TRIED = Ending("no_answer", "Nothing was tried.")
NOT_MEASURED = Ending("no_answer", "The start was not measured.")
ALREADY_PASSES = Ending("solved", "The check already passes.", None, "", {"before": 1.0, "after": 1.0}, TESTED)


def ending_of(finalists: Finalists, finished: Sequence[Node], reviewer: Reviewer | None, tree: Tree) -> Ending:
    baseline = finalists.baseline
    tried = [node for node in finished if node.fate != "merged"]
    winner = finalists.winner()
    if winner:
        ending = _improved(winner, baseline, len(tried))
        if not reviewer:
            return ending
        remarks, confidence = reviewer.opinion(winner.node, [each.node for each in finalists.measured if each.flaw])
        return ending._replace(reason=" ".join([ending.reason, *remarks]), confidence=confidence)
    before = middle(baseline.starts)
    figures: dict[str, Any] = {"before": before, "after": before, "spread": spread(baseline.starts), "runs": len(tried)}
    closest, why = _closest(finalists, tried)
    reason = f"No change: {why}{_obstacle(baseline, tried, tree)}"
    better = _better(finalists, tried)
    if not better:
        return Ending("no_answer", reason, closest, figures=figures)
    gain = progress.gain(better.check.feedback) if better.check else ""
    reason += f" The closest goes from {gain}." if gain else ""
    return Ending("no_answer", reason, better, figures=figures | {"closest": better.answer})


def with_the_top(ending: Ending, climb: Climb) -> Ending:
    """Says why a climb had little patience."""
    if climb.is_perfect:
        return ending._replace(reason=f"{ending.reason} The search ended once every example had the best score.")
    if climb.seems_perfect:
        remark = "The best score looks like the end of its scale. If it is not, raise --patience."
        return ending._replace(reason=f"{ending.reason} {remark}")
    return ending


def _improved(winner: Finalist, baseline: Baseline, tried: int) -> Ending:
    start = winner.start or baseline.starts
    figures: dict[str, Any] = {
        "before": middle(start),
        "after": middle(winner.own),
        "spread": max(spread(start), spread(winner.own)),
        "runs": tried,
    }
    if winner.holdout:
        figures["holdout"] = {"before": winner.holdout[0], "after": winner.holdout[1]}
    node = winner.node
    if baseline.commands.sign:
        reason = _gain(figures, len(winner.own))
        if _may_gain_by_doing_less(baseline, node):
            reason += " No --check has tested that the code still does its job."
        return Ending("answered", reason, node, node.answer, figures, TESTED)
    return Ending("solved", _fix(figures, bool(baseline.starts[0].tests)), node, node.answer, figures, TESTED)


def _may_gain_by_doing_less(baseline: Baseline, node: Node) -> bool:
    """Code that does nothing is the fastest."""
    commands = baseline.commands
    if commands.check or not commands.metric or callable(commands.metric):
        return False
    edits_code = any(path.endswith(CODE) for path in changed(node.lineage[0].state, node.state))
    return edits_code and names_a_time(commands.metric, baseline.starts[0])


def _fix(figures: Mapping[str, Any], counts_tests: bool) -> str:
    before = f"only {figures['before']:.0%} of its tests did" if counts_tests and figures["before"] else "it failed"
    holdout = " The holdout passes too." if "holdout" in figures else ""
    return f"The check passes. Before, {before}.{holdout}"


def _gain(figures: Mapping[str, Any], runs: int) -> str:
    noise = "the same in every run"
    if figures["spread"]:
        noise = f"medians of {runs} runs in turn, which vary by {figures['spread']:.2g}"
    before, after = pair_apart(figures["before"], figures["after"])
    text = f"The score went from {before} to {after} ({noise})."
    if "holdout" in figures:
        before, after = pair_apart(figures["holdout"]["before"], figures["holdout"]["after"])
        text += f" On the holdout it went from {before} to {after}."
    return text


def _closest(finalists: Finalists, tried: Sequence[Node]) -> tuple[Node | None, str]:
    """The candidate that came nearest, and why it is not the answer."""
    baseline = finalists.baseline
    waiting = finalists.waiting(tried)
    if waiting:
        return waiting[0], _unconfirmed(waiting[0], baseline)
    if finalists.measured:
        best = finalists.measured[0]
        return best.node, f"the best candidate {best.flaw}."
    if not tried:
        return None, "no reply was an edit that could be checked."
    goal = "passed the check"
    if baseline.commands.sign:
        start = middle(baseline.starts)
        goal = f"beat the start's score of {scores_apart([start])[start]} beyond its noise"
        if 0 < (unscored := sum(node.metric is None for node in tried)) < len(tried):
            goal += f", and {unscored} got no score"
    return max(tried, key=lambda node: node.value), f"none of {count(len(tried), 'candidate')} {goal}."


def _obstacle(baseline: Baseline, tried: Sequence[Node], tree: Tree) -> str:
    """The commonest fault, if no reply could be read or no candidate got a score."""
    if not tried:
        refused = [node for node in tree if node.fate == "illegal"]
        faults = Counter(node.why for node in refused)
        if not faults:
            return ""
        fault = faults.most_common(1)[0][0]
        reply = next(node.thought for node in refused if node.why == fault)
        return f' One was "{clip(reply, 100)}", and {fault}.' if reply else f" For one, {fault}."
    if not baseline.commands.sign or any(node.metric is not None for node in tried):
        return ""
    faults = Counter(node.check.feedback.strip().rpartition("\n")[2] for node in tried if node.check)
    del faults[""]
    return f" None got a score. Of one it says: {clip(faults.most_common(1)[0][0], 300)}" if faults else ""


def _better(finalists: Finalists, tried: Sequence[Node]) -> Node | None:
    """The best of those that beat the start, as far as they were measured."""
    waiting = finalists.waiting(tried)
    if waiting:
        return waiting[0]
    if finalists.baseline.commands.sign:
        return None
    share = finalists.baseline.starts[0].share
    steps = [node for node in tried if node.refuted and node.value > share and not progress.is_screened(node)]
    return min(steps, key=lambda node: (-node.value, size(node.answer or "")), default=None)


def _unconfirmed(node: Node, baseline: Baseline) -> str:
    did = "passed the check"
    if node.metric is not None:
        score, start = pair_apart(node.metric, middle(baseline.starts))
        did = f"scored {score} against {start}"
    needs = "its repeat runs and the holdout" if baseline.commands.holdout else "its repeat runs"
    return f"a candidate {did}, but is not confirmed without {needs}. `thinktree resume` goes on from here."
