"""Writes docs/options.md from the parts themselves: python scripts/options.py"""

from pathlib import Path

from thinktree.config import registry, settings
from thinktree.core.options import flag, options_of

PAGE = Path(__file__).parents[1] / "docs" / "options.md"
GROUPS = {
    "The task": settings.TaskOptions,
    "The search": settings.SearchOptions,
    "The budget": settings.BudgetOptions,
    "The model": settings.ModelOptions,
    "Sampling, judging and escalation": settings.PromptOptions,
}
RULES = """
## Where a value comes from

The first of these that has a value for an option decides it. `--dry-run` shows each value with its source.

1. You. On `resume`, whatever you leave out is as the run began.
2. The `--preset`, if you name one.
3. The method, where it needs something of its own, such as the judge of a vote.
4. The task, for this model and this check. Its width, branch, depth and samples are for methods that take steps.
5. The default in the tables below.

If you name no method, the task chooses. For a question that is `cross-check`, or `beam` if you set `--width`,
`--proposer`, `--judge` or `--judge-model`. On `resume`, another task, method, preset or model gets its own defaults.

## One meaning, and no idle option

- `--samples` is how many replies are pooled into one verdict. They are whole answers where the method draws those and
  picks one, and otherwise the judge's opinions of one state. It never sets both.
- `--branch` is how many thoughts are asked of one state at once. `io`, `self-consistency` and `best-of-n` ask only
  once, so there it is the number of answers.
- An option that would have no effect is refused, and the message says what takes it. `bench` refuses one only if no arm
  takes it. `serve` gives its options to each request whose method takes them. A stored run or a half-done batch goes on
  under the options that it began with."""


def page():
    lines = [
        "# Options\n",
        "Each is a keyword in Python too: `--step-tokens` is `step_tokens`. `scripts/options.py` writes this page.",
        RULES,
    ]
    for title, holder in GROUPS.items():
        lines.append(f"\n## {title}\n\n| Option | Meaning |\n|---|---|")
        for name, option in options_of(holder).items():
            names = ", ".join(f"`{each}`" for each in registry.BUILT_IN.get(name, ()))
            lines.append(f"| `{flag(name)}` | {option.help} {names}".rstrip() + " |")
    lines.append("\n## Of one part\n\nA task may change these defaults. `--no-NAME` turns a switch off.\n")
    lines.append("| Part | Option | Meaning | Default |\n|---|---|---|---|")
    for part in registry.parts(plug_ins=False):
        for name, option in part.options.items():
            default = "" if option.default is None else option.default
            if option.help:
                lines.append(f"| {part.kind} `{part.name}` | `{flag(name)}` | {option.help} | {default} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
