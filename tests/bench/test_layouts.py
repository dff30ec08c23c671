"""Problem files as they are published: the model gets the whole problem, and the right reply is graded right."""

import json
from pathlib import Path

import pytest
from support.command import thinktree

from thinktree import ScriptedModel
from thinktree.bench import bench, estimate

LAYOUTS = Path(__file__).parents[1] / "cases" / "layouts"
PROGRAM = "```python\ndef twice_it(n):\n    return 2 * n\n```"
PLANETS = "planet?\n(A) Mars\n(B) Jupiter\n(C) Venus\n(D) Mercury"
# What the first problem must hold, a right reply to it, and a wrong one.
FILES = {
    "aliases.jsonl": ("capital of India", "Delhi", "Mumbai"),
    "aqua.jsonl": ("km/h?\n(A) 30\n(B) 45\n(C) 60\n(D) 90\n(E) 180", "45 km/h", "A"),
    "arc_hf.jsonl": (PLANETS, "B", "A"),
    "bbh.json": ("not ( False ) is", "True", "False"),
    "chat_messages.jsonl": ("What is 6 * 7?", "42", "6"),
    "chat_prompt_list.jsonl": ("Be brief.\n\nCombien font 6 × 7 ?", "42", "7"),
    "math_solution_only.jsonl": ("sine of 60", "sqrt(3)/2", "2"),
    "mbpp.jsonl": ("twice_it(4)", PROGRAM, PROGRAM.replace("2 * n", "8")),
    "mbpp_sanitized.json": ("twice_it(0.5)", PROGRAM, PROGRAM.replace("2", "3")),
    "mgsm_de.tsv": ("Ein Korb enthält 6 Birnen.", "42 Birnen", "15"),
    "mgsm_hf.jsonl": ("Was kosten 5 Hefte?", "15 Euro", "3"),
    "mmlu_hf.jsonl": (PLANETS, "Jupiter", "A"),
    "mmlu_original.csv": (PLANETS, "(B)", "C"),
    "svamp.json": ("Noor takes away 9.\n\nHow many jars", "22", "31"),
}


@pytest.mark.parametrize("name", [path.name for path in LAYOUTS.iterdir()])
def test_a_layout(name, tmp_path):
    shown, *replies = FILES[name]
    for reply, right in zip(replies, (1, 0), strict=True):
        model = ScriptedModel([reply if "```" in reply else f"Answer: {reply}"])
        report = bench(LAYOUTS / name, rows="1", model=model, method="cot", out=tmp_path / str(right), trees=0)
        assert any(shown in request.messages[-1]["content"] for request in model.requests)
        assert report.arms["cot"]["accuracy"]["value"] == right


def test_the_first_problem_is_shown_with_what_was_left_out_and_assumed():
    said = thinktree("bench", "--data", LAYOUTS / "mmlu_hf.jsonl", "--model", "ollama:x", "--dry-run").out
    assert "  (B) Jupiter\n" in said and "Its target: B\nColumns left out: subject.\n" in said
    assert "counts the options from 0" in said


@pytest.mark.parametrize(("keys", "target"), [([1, 0], "B"), ([1, 3], "A"), ([2, 30], "C")])
def test_the_other_rows_show_what_a_number_means(keys, target):
    rows = [{"question": "Which?", "choices": ["30", "1", "2"], "answer": key} for key in keys]
    assert estimate(rows, model="ollama:x")["reading"]["target"] == target


def test_a_row_whose_labels_are_numbers_gets_letters():
    row = json.loads((LAYOUTS / "arc_hf.jsonl").read_text().splitlines()[1])
    assert estimate([row], model="ollama:x")["reading"]["target"] == "B"


def test_fitting_a_schema_is_not_called_right(tmp_path):
    report = bench(
        ["Name a number."], model=ScriptedModel(["5"]), schema={"type": "number"}, method="cot", out=tmp_path
    )
    assert "% fit the schema" in str(report) and "% right" not in str(report)
    assert "% right" not in (tmp_path / "report.html").read_text(encoding="utf-8")
