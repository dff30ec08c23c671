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


def page():
    lines = [
        "# Options\n",
        "Each is a keyword in Python too: `--step-tokens` is `step_tokens`. `scripts/options.py` writes this page.",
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
            lines += [f"| {part.kind} `{part.name}` | `{flag(name)}` | {option.help} | {default} |"] * bool(option.help)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
