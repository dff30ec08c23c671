import json

import pytest
from support.command import thinktree

from thinktree.data import read_rows
from thinktree.runtime.files import decode

ROWS = [("Café, twice?", "Answer: 2", "2"), ("Big?", "1,000", "999")]
CSV = 'problem,answer,target\n"Café, twice?",Answer: 2,2\nBig?,"1,000",999\n'
OBJECTS = [{"Question": problem, "ANSWER": answer, "target": int(target)} for problem, answer, target in ROWS]


def grade(tmp_path, name, text, *options, encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return thinktree("grade", "--data", tmp_path / name, "--json", *options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("a.CSV", "My answers,,\r\n\r\n" + CSV.replace("\n", "\r\n,,\r\n").replace("problem", " Problem ")),
        ("a.csv", "sep=;\nInput;Answer;Target\nCafé, twice?;Answer: 2;2\nBig?;1,000;999"),
        ("a.txt", "\n".join("\t".join(row) for row in [("prompt", "answer", "target"), *ROWS])),
        ("a.jsonl", "\n\n".join(json.dumps(row, ensure_ascii=False) for row in OBJECTS)),
        ("a.json", json.dumps(OBJECTS, indent=2)),
        ("a.csv", f"```csv\n{CSV}```\n"),
    ],
    ids=range(7),
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, name, text, encoding):
    outcome = grade(tmp_path, name, text, encoding=encoding)
    assert [json.loads(line)["correct"] for line in outcome.out.splitlines()] == [True, False]
    assert [(row.problem, row.text("answer"), row.text("target")) for row in read_rows(tmp_path / name)] == ROWS


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "task,answer\nx,1", "Found: task, answer"),
        ("a.csv", "problem,reply\nx,1", "named answer"),
        ("a.csv", CSV + "a,1,000,5", "line 4: 4 cells"),
        ("a.csv", CSV + '"a,1,5', "line 4: broken quotes"),
        ("a.csv", CSV + ",1,5", "line 4: the problem is empty"),
        ("a.csv", "problem,answer\nx,1", "line 2: The task 'reason' has no rule"),
        ("a.jsonl", '{"problem": "x", "answer": 1}\n{"problem": }', "line 2"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.jsonl", "", "no rows"),
        ("a.xlsx", "PK", "Save it as CSV"),
    ],
    ids=range(10),
)
def test_a_bad_file_names_its_line_or_columns(tmp_path, name, text, message):
    outcome = grade(tmp_path, name, text)
    assert outcome.code == 2
    assert message in outcome.err


def test_an_unreadable_or_oversized_answer_is_a_wrong_row(tmp_path):
    answers = [None, "", {"a": 1}, "(" * 10**6, "9**9**9", "4 * 6"]
    text = "\n".join(json.dumps({"problem": "4 6", "answer": answer}) for answer in answers)
    outcome = grade(tmp_path, "a.jsonl", text, "--task", "game24")
    assert [json.loads(line)["correct"] for line in outcome.out.splitlines()] == [False] * 5 + [True]


def test_a_check_grades_where_there_is_no_target(tmp_path):
    outcome = grade(tmp_path, "a.csv", "problem,answer\nx,yes\nx,no", "--check", "grep -q yes")
    assert [json.loads(line)["correct"] for line in outcome.out.splitlines()] == [True, False]


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        ("game24.csv", 1362),
        ("crosswords.json", 156),
        ("writing.txt", 100),
        ("gsm8k_test.jsonl", 659),
        ("humaneval.jsonl", 82),
    ],
)
def test_the_public_sets_load_as_they_are(shared_data, name, rows):
    assert len(list(read_rows(shared_data / name))) == rows


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["3^4+2^5\n", "Simplify √2×√8.\n", "20% of £80?\n", "你好"])
def test_short_text_is_not_mistaken_for_another_encoding(text, encoding):
    assert decode(text.encode(encoding), "It") == text
