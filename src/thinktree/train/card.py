"""A trained folder's model card, and the same facts in a few lines."""

import json
from pathlib import Path

from thinktree.train.report import Report

_MEASURES = {"auc": "AUC", "likelihood": "likelihood of a good step's token"}
_SETTINGS = ("layers", "rank", "alpha", "dropout", "rate", "batch_tokens", "prefer", "four_bit", "preset", "seed")


def facts(report: Report) -> list[str]:
    data, measure, best = report.data, report.measure, report.best
    file = f" ({Path(report.options['data']).name})" if "data" in report.options else ""
    lines = [
        f"Labels from {data['source']}{file}: {data['training_states']:,} states of {data['training_problems']:,} "
        f"problems, {data['training_good']:,} of them good.",
        f"Validation: {best['states']:,} states, from {data['validation_problems']:,} other problems. Both sides "
        f"reached {data['shared_states']:,} states, each now on one side at most; overlap {data['overlap']:,}.",
    ]
    if data["test_problems"]:
        lines.append(f"Held out for a test: {data['test_problems']:,} problems, {data['test_states']:,} states.")
    lines += [
        f"Trained for {report.seconds / 60:.1f} minutes: {report.steps:,} steps, {report.tokens:,} tokens, "
        f"{report.epochs:.2f} epochs.",
        f"Validation {_MEASURES[measure]}: {report.curve[0][measure]:.3f} untrained, {best[measure]:.3f} at step "
        f"{best['steps']:,}, which is kept.",
    ]
    if "auc_siblings" in best:
        lines.append(f"AUC among siblings, as a search compares: {best['auc_siblings']:.3f}.")
    if "auc_shared" in best:
        lines.append(f"AUC on the shared states left to training: {best['auc_shared']:.3f}.")
    return lines


def curve(report: Report) -> list[str]:
    """The learning curve as a Markdown table."""
    rows = [
        f"|    Step | Seconds | Training loss | {report.measure:>10} |",
        f"|--------:|--------:|{'-' * 14}:|{'-' * 11}:|",
    ]
    for point in report.curve:
        loss = "" if point["training_loss"] is None else f"{point['training_loss']:.3f}"
        rows.append(
            f"| {point['steps']:>7,} | {point['seconds']:>7.0f} | {loss:>13} | {point[report.measure]:>10.3f} |"
        )
    return rows


def flag(report: Report, folder: str) -> str:
    return f"--judge {folder}" if report.kind == "judge" else f"--proposer sample --model local:{folder}"


def card(report: Report) -> str:
    options = report.options
    settings = ", ".join(f"{name.replace('_', ' ')} {options[name]}" for name in _SETTINGS if name in options)
    return "\n".join(
        [
            f"---\nbase_model: {json.dumps(options['model'])}\nlibrary_name: peft\ntags: [lora, thinktree]\n---\n",
            f"# A thinktree {report.kind} for the task `{report.task}`\n",
            f"LoRA adapters on `{options['model']}`: {settings}. Use it with `{flag(report, 'FOLDER')}`.\n",
            *(f"- {fact}" for fact in facts(report)),
            "\n## Learning curve\n",
            *curve(report),
            "\nThe kept point is the best of these, so its measure is a little high. Test on other problems.\n",
        ]
    )
