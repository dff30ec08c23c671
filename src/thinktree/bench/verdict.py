"""The report's words: what a reader must know to trust its figures, and what to use."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence

from thinktree.api.registry import VOTE, traits
from thinktree.bench import stats
from thinktree.bench.diagnosis import ERROR
from thinktree.core.records import Record
from thinktree.core.text import amounts, count

NEGLIGIBLE = 0.05  # a gain that is surely below this does not earn a dearer method its tokens

_WHY = {
    "cap": "what is left of the cap on the total would not cover the next request at its longest",
    "interrupted": "it was interrupted",
    "error": "of errors",
}


def notes(summary: Record) -> list[str]:
    arms, said = summary["arms"], []
    if summary["stopped"] != "finished" or summary["unfinished"]:
        total = summary["problems"] + summary["unfinished"]
        left = f"{summary['unfinished']:,} of {total:,} problems are unfinished and in no rate. " * bool(
            total > summary["problems"]
        )
        larger = ", with a larger cap," * (summary["stopped"] == "cap")
        why = _WHY.get(summary["stopped"], _WHY["interrupted"])
        said.append(f"The bench stopped because {why}. {left}The same command{larger} goes on from here.")
    if summary["measure"] != "right":
        said.append(
            f"With no target, these figures count the answers that {summary['measure']}, which may still be wrong. "
            "Add a column named target to measure accuracy."
        )
    if summary["overspent"]:
        said.append(f"The model billed {amounts(summary['overspent'])} past the cap, for requests already sent.")
    if errors := sum(arm["failures"][ERROR] for arm in arms):
        said.append(f"Runs that ended in an error count as wrong: {errors:,} did. The same command tries them again.")
    if cut := [f"{a['stopped_by_budget']:,} of {a['runs']:,} of {a['name']}" for a in arms if a["stopped_by_budget"]]:
        said.append(f"The budget of a run cut some short: {', '.join(cut)}. A larger one shows those at full size.")
    if arms and not any((arm["any_of_b"] or arm["pass_at_k"] or arm["accuracy"])["value"] for arm in arms):
        said.append(
            "No run held a right answer. Open a tree from the report: the cause may be targets in another form than "
            "the answers, or a check that fails on everything."
        )
    if any(
        arm["checked"] and traits(arm["settings"]["method"]).votes and not arm["settings"].get("blind") for arm in arms
    ):
        said.append(
            "An answer that passes the check wins its run, so self-consistency here is nearer to pass@k than to a "
            "vote. 'The vote alone' ignores the check, as the papers do."
        )
    if summary["task"] == "writing":
        said.append(
            "A right passage is one that meets all four endings. The verdict does not weigh coherence or wins, "
            "which are the judge model's opinions. It reads each pair in both orders, and a tie is half a win."
        )
    if any(arm["role"] == "ceiling" for arm in arms):
        said.append(
            "A ceiling is judged by the oracle. It shows what the proposer allows, and is not the model's result."
        )
    searches = [arm for arm in arms if arm["role"] == "method" and not is_baseline(arm)]
    if summary["voting"] and (unmatched := [arm["name"] for arm in searches if not arm["vs_voting"]]):
        ends = [f"{summary['voting'][at]['tokens']:,.0f}" for at in (0, -1)]
        said.append(
            f"The votes cost {ends[0]} to {ends[1]} tokens, so none is equal in tokens to {', '.join(unmatched)}."
        )
    if (rivals := sum(arm["role"] == "method" for arm in arms) - 1) > 1:
        said.append(f"The verdict picks the best of {rivals} rivals, so its intervals are wider than the tables'.")
    if any(arm["reused"] for arm in arms):
        said.append("Seconds marked ~ rest on stored samples, and count the whole request that first bought them.")
    if any(arm["estimated"] for arm in arms):
        said.append("The model does not count its tokens, so they are estimated.")
    return said


def verdict(
    summary: Record,
    gaps: Mapping[tuple[str, str], stats.Moments],
    voting_gaps: Mapping[str, stats.Moments],
    against_votes: Callable[[str], Sequence[stats.Moments]],
) -> Record:
    """`use` is an arm's name, or None where the data cannot tell. `command` runs it."""
    methods = [arm for arm in summary["arms"] if arm["role"] == "method"]
    if len(methods) < 2:
        lack = "a comparison needs two methods that are neither controls nor ceilings"
        why = lack if summary["arms"] else "no problem is finished"
        return {"use": None, "sentence": f"The data cannot yet tell what to use: {why}.", "command": None}
    base = next((arm for arm in methods if arm["name"] == summary["cot"]), None) or min(methods, key=_tokens)
    others = [arm for arm in methods if arm is not base]
    alpha = stats.ALPHA / len(others)  # the best of many looks better than it is
    gains = {arm["name"]: stats.difference(gaps[arm["name"], base["name"]], alpha) for arm in others}
    winners = [arm for arm in others if gains[arm["name"]]["low"] > 0]
    leader = best = max(winners or others, key=lambda arm: (arm["accuracy"]["value"], -_tokens(arm)))
    if winners:  # the cheapest that is not shown to be worse
        close = [a for a in winners if a is best or stats.difference(gaps[best["name"], a["name"]])["low"] <= 0]
        best = min(close, key=_tokens)
    name, gain = best["name"], _points(gains[best["name"]])
    use, chains = None, None
    if winners:
        price = f", for {_tokens(best) / _tokens(base):.1f} times the tokens" if _tokens(base) else ""
        use, text = name, f"Use {name}: it beats {base['name']} by {gain}{price}"
        if vote := _cheapest_vote(summary["voting"], against_votes(leader["name"]), best):
            use, chains = VOTE, vote["chains"]
            text = (
                f"Use {VOTE} with {count(chains, 'chain')}: at {vote['accuracy']['value']:.0%} and "
                f"{vote['tokens']:,.0f} tokens, it is the cheapest that is not shown to be worse than the best "
                f"({leader['accuracy']['value']:.0%}), which beats {base['name']} by {_points(gains[leader['name']])}"
            )
        elif name in voting_gaps:
            text += (
                f", and differs from {VOTE} at equal tokens by {_points(stats.difference(voting_gaps[name], alpha))}"
            )
        elif not is_baseline(best):
            text += f", though it was not held against {VOTE} at equal tokens"
    elif all(gains[a["name"]]["high"] < (NEGLIGIBLE if _tokens(a) >= _tokens(base) else 0) for a in others):
        use, text = base["name"], f"Use {base['name']}: the best of the others, {name}, differs from it by {gain}"
    else:
        rows = stats.rows_needed(gaps[name, base["name"]], NEGLIGIBLE, alpha)
        text = (
            f"The data cannot yet tell what to use: {name} differs from {base['name']} by {gain}, so add rows. "
            f"About {rows:,} in all would do"
        )
    leader = max(methods, key=lambda arm: arm["accuracy"]["value"])
    free = [arm for arm in summary["arms"] if arm["role"] == "control" and not _tokens(arm)]
    control = max(free, key=lambda arm: arm["accuracy"]["value"], default=None)
    if control and stats.difference(gaps[leader["name"], control["name"]])["low"] <= 0:
        text += f"; no method is shown to beat the control '{control['name']}', at {control['accuracy']['value']:.0%}"
    if any(arm["failures"][ERROR] for arm in methods):
        text += "; errors count as wrong here, and may have swayed this"
    return {"use": use, "sentence": f"{text}.", "command": use and _command(summary, use, chains)}


def _cheapest_vote(curve: Sequence[Record], behind: Sequence[stats.Moments], best: Record) -> Record | None:
    """The shortest vote that is not shown to be worse than the leader, nor far behind it, if it costs no more."""
    gaps = [stats.difference(gap) for gap in behind]
    fair = [vote for vote, gap in zip(curve, gaps, strict=True) if gap["low"] <= 0 and gap["value"] < NEGLIGIBLE]
    return next((vote for vote in fair if vote["tokens"] <= _tokens(best) + 1), None)


def _command(summary: Record, use: str, chains: int | None) -> str:
    known = summary["command"]
    if chains is None and use in known:
        return f'thinktree solve {known[use]} "PROBLEM"'
    settings = next(
        a["settings"]
        for a in summary["arms"]
        if (traits(a["settings"]["method"]).votes if chains else a["name"] == use)
    )
    like = next((flags for flags in known.values() if f"--method {settings['method']}" in flags), None)
    flags = like or shlex.join(
        ["--task", summary["task"], "--model", settings["model"], "--method", settings["method"]]
    )
    chains = chains or settings.get("chains")
    return (
        "thinktree solve "
        + re.sub(r" ?--(?:samples|branch) \d+", "", flags)
        + f" --samples {chains}" * bool(chains)
        + ' "PROBLEM"'
    )


def _points(gap: Record) -> str:
    return f"{100 * gap['value']:+.1f} points ({100 * gap['low']:+.1f} to {100 * gap['high']:+.1f})"


def _tokens(arm: Record) -> float:
    return float(arm["tokens"]["value"])


def is_baseline(arm: Record) -> bool:
    """Whether it is plain sampling, which need not be held against a vote."""
    method = traits(arm["settings"]["method"])
    return method.independent and not method.judged
