"""What a reader must know to trust the report's figures."""

from thinktree.bench.candidates import Field
from thinktree.bench.diagnosis import ERROR
from thinktree.bench.verdict import is_baseline
from thinktree.config import registry
from thinktree.config.registry import traits
from thinktree.core.records import Record
from thinktree.core.text import amounts

_WHY = {
    "cap": "what is left of the cap on the total would not cover the next request at its longest",
    "interrupted": "it was interrupted",
    "error": "of errors",
}


def notes(summary: Record, field: Field | None, commands: Record) -> list[str]:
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
    if registry.task_class(summary["task"]).rated_for_coherence:
        said.append(
            "A right passage is one that meets all four endings. The verdict does not weigh coherence or wins, "
            "which are the judge model's opinions. It reads each pair in both orders, and a tie is half a win."
        )
    if any(arm["role"] == "ceiling" for arm in arms):
        said.append(
            "A ceiling is judged by the oracle. It shows what the proposer allows, and is not the model's result."
        )
    searches = [arm for arm in arms if arm["role"] == "method" and not is_baseline(arm)]
    searches = [arm for arm in searches if arm["settings"]["model"] == summary["model"]]
    if summary["voting"] and (unmatched := [arm["name"] for arm in searches if not arm["vs_voting"]]):
        ends = [f"{summary['voting'][at]['tokens']:,.0f}" for at in (0, -1)]
        said.append(
            f"The votes cost {ends[0]} to {ends[1]} tokens, so none is equal in tokens to {', '.join(unmatched)}."
        )
    if field and (comparisons := field.tried * len(field.measures)) > 1:
        said.append(f"The verdict rests on {comparisons} comparisons, so its intervals are wider than the tables'.")
    if any(arm["reused"] for arm in arms):
        said.append("Seconds marked ~ rest on stored samples, and count the whole request that first bought them.")
    if any(arm["estimated"] for arm in arms):
        said.append("The model does not count its tokens, so they are estimated.")
    return said + _about_the_command(summary["verdict"], commands)


def _about_the_command(verdict: Record, commands: Record) -> list[str]:
    if not verdict["use"]:
        return []
    if not commands:
        return [
            "No command is given, since this folder does not say which server was asked. "
            "Run the bench again with its own options to get one: finished runs are not bought twice."
        ]
    if not verdict["command"]:
        return ["No command is given, since some options are Python objects. Pass the same ones to thinktree.solve."]
    if commands["credentials"]:
        return ["The command holds no key or header. Add those that you gave the bench."]
    return []
