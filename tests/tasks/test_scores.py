import json
import random
import re
from pathlib import Path

import pytest
from support.command import thinktree as command

import thinktree
from thinktree.checks.metric import last_score, measured
from thinktree.checks.printed import unit_size
from thinktree.core.errors import InputError
from thinktree.viewer.dot import to_dot

CASES = (Path(__file__).parents[1] / "cases" / "scores.jsonl").read_text(encoding="utf-8").splitlines()
READ = {
    0.75: [
        *("0,75", "0,750", "Dauer: 0,75 s", "a;3;0,75", ".75", "It is 0.75.", "done...0.75", "3/4", "3 / 4"),
        *("passed 3 of 4", "3 out of 4", "3,0.75", "0.5,0.75", "run1,3,0.75", "2024-01-05,0.75", "[0.5,0.75]"),
        *("top-1: 0.75", "0.75 top-1", "0.75 (pass@1)", "f1:0.75", "0.75 f1", "epoch 3:0.75", "score - 0.75"),
        *("0.75 on 2024-01-05", "0.75 2024-01-05T12:30:45Z", "0.75 (05.01.2024)", "0.75 1/5/2024 9:30 PM"),
        *("0.75 Jan 5, 2024", "0.75 Wed Dec 30 03:21:50 UTC 2026", "0.75 v1.2", "0.75 with numpy 1.26.4"),
        *("0.1\r0.5\r0.75\r\n", "\x1b[2K0.75\x1b[0m\x1b[?25h", "٠٫٧٥", "０．７５", "०.७५", "得分0.75", "0.75\ndone\n"),
        *("0.75 m/s^2", "0.75 m²", '{"n":3,"score":0.75}', "7,5e-1", "0.75\u00a0s", "1 0.75"),
        *("accuracy 0.75 (n=200)", "0.75 on 200 examples", "acc=0.75 N = 1,000", '{"score": 0.75, "n": 200}'),
        *("0.75, 200 test samples", "0.75 over 5 runs (seed 3)", "epoch 3: 0.75 [n_samples: 20]", "0.75 at step 3/10"),
        *("3/4 across 12 languages", "75% (150/200)", "0.75 (3/4)", "3 passed in 0.75s", "run 2 (0.75)", "n=9: 0.75"),
        *("sorted 1000 rows in 0.75s", "0.75 ms per 1000 calls", "9 loops, best of 5: 0.75 usec per loop"),
    ],
    1234: ["1,234", "1\u2009234", "1\u202f234", "1\u00a0234", "1_234", "1'234", "1’234", "2,345\n1,234", "$1,234"],
    1234.5: ["1,234.5", "1.234,5", "1\u202f234,5", "1'234.5", "Zeit: 1234,5", '"a","1,234.5"', "1234.5ms"],
    1234567: ["1,234,567", "1.234.567", "1_234_567"],
    234: ["run,1,234", "epoch,score\n0,12\n1,234", "[1,234]", "1,2,234", "0.5 234", "0.5,234", "1\t234"],
    -4.5: ["−4.5", "x: –4.5", "x —4.5", "－4.5", "gain: − 4.5", "-4,5", "-$4.5", "3,-4.5", "x=-4.5", "-9/2"],
    85: ["85%", "85 %", "85 MB", "85x", "85 req/s", "85% of 200 texts", "85 right out of 200", "0.5s, 85 samples/s"],
    200: ["200 steps", "solved in 200 steps", "200 examples", "in 2.5s it solved 200 puzzles", "n_errors=200"],
    63.2: ["1m3.2s", "real\t1m3,200s", "1min 3.2s", "1:03.20", "0:01:03.200000", "0h1m3s200ms"],
    0.0015: ["1.5×10^-3", "1.5 x 10^-3", "1.5×10⁻³", "1,5·10^(−3)", "1.5 * 10**-3", "1.5E−3", "1.5D-03"],
    1000: ["10^3", "10³", "1.e3"],
}
REFUSED = [
    *("12,5", "(3,4)", "1 234", "1 234,5", "1,23,456", "12:30", "14:03:22", "3-5", "3–5", "7/0", "2^10", "0x1F", "1½"),
    *("0.5 ± 0.02", "0.5 +/- 0.02", "0.5+/-0.02", "1.2k", "loss-0.35", "score—5", "1.2.3", "2024-01-05", "1920x1080"),
    *("accuracy 0.5 in 3.2s", "0.5 (took 3 s)", "0.5 (std 0.1)", "0.9 with 3 errors", "loss 0.3 acc 0.9 (n=200)"),
    *("0.5 (3/200)", "0.93 of 200 examples", "0.93\nn=200", "0.93\nevaluated on 200 examples", "0.5 [0.4, 0.6]"),
]


def read(output):
    return getattr(measured(last_score(output), output), "metric", None)


@pytest.mark.parametrize("case", [json.loads(line) for line in CASES], ids=lambda case: case["kind"])
def test_the_cases(case):
    assert read(case["output"]) == case["expected"]


@pytest.mark.parametrize("score", READ)
def test_a_score_is_read_as_it_was_meant(score):
    found = {output: read(f"epoch 12\n{output}") for output in READ[score]}
    assert found == dict.fromkeys(found, pytest.approx(score))


@pytest.mark.parametrize("output", REFUSED)
def test_an_ambiguous_score_is_refused_with_a_remedy(output):
    check = measured(last_score(f"epoch 12\n{output}\n"))
    assert check.passed is False and "alone on the last line" in check.feedback


def test_the_unit_is_that_of_the_score_and_not_of_the_last_number():
    assert [unit_size(output) for output in ("950ms (n=20)", "1.2 s over 5 runs", "3 on 20 rows")] == [1e-3, 1, None]


def test_what_python_prints_is_read_back_and_noise_never_raises():
    chance = random.Random(0)
    for _ in range(300):
        number = chance.uniform(-1, 1) * 10 ** chance.randint(-12, 12)
        for form in ("", "g", ".3e", ".3f", ",.2f", "_.0f", ",.0f"):
            text = format(number, form)
            assert read(f"step 3 score: {text}\n") == float(text.replace(",", ""))
        read("".join(chance.choices("0123456789.,:/-+e^ '_xms½²\n", k=12)))


def test_the_reason_for_a_refusal_reaches_the_user_of_improve(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("n.txt").write_text("log line\n" * 200 + "12,5\n")
    with pytest.raises(InputError, match='"12,5" is ambiguous'):
        thinktree.improve("n.txt", maximize="cat n.txt", model=lambda messages: "", store=False)


def test_show_and_dot_give_each_candidates_own_score(tmp_path):
    replies = iter(["0.3", "0.30000001", "0.1", "none"])
    store = tmp_path / "store.db"
    options = {"method": "best-of-n", "samples": 4, "store": store}
    result = thinktree.solve("A number.", maximize="cat", model=lambda messages: next(replies), **options)
    expected = {"0.3", "0.30000001", "0.1", "no score"}
    assert set(re.findall(r"#\d+ \[(.*?)\]", command("show", "--store", store).out)) == expected
    assert set(re.findall(r"\\l\[(.*?),", to_dot(result.to_dict(tree=True)))) == expected
