import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.command import thinktree
from support.fake_server import FakeServer

from thinktree import Budget, ScriptedModel, load, solve


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_check_with_its_children_and_the_run_says_so(number, tmp_path):
    with FakeServer(lambda *_: "1") as server:
        line = [
            sys.executable,
            "-m",
            "thinktree",
            "solve",
            "Which?",
            "--model",
            "openai:fake",
            "--base-url",
            server.url,
        ]
        line += ["--check", "sleep 99 & echo $! > pid.tmp; mv pid.tmp pid; wait"]
        with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
            while not (tmp_path / "pid").exists() and process.poll() is None:
                time.sleep(0.01)
            child = psutil.Process(int((tmp_path / "pid").read_text()))
            os.kill(process.pid, number)
            assert "interrupted" in process.communicate()[0] and process.returncode == 130
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    assert load().stopped == "interrupted"


def test_no_judge_is_called_after_the_deadline():
    judged = []

    def model(prompt, seed):
        time.sleep(0.2)
        return f"Answer: {seed}"

    options = {"method": "best-of-n", "judge": lambda *_: judged.append(1) or 1, "store": False}
    assert (
        solve("Which?", model=ScriptedModel(model), branch=2, budget=Budget(seconds=0.3), **options).stopped == "budget"
    )
    assert judged == []


@pytest.mark.parametrize(
    "where", ["--width", "--budget-tokens", "--seed", "--extra-body", "--price", "problem", "reply"]
)
def test_a_number_of_five_thousand_digits_is_no_traceback(where):
    huge = "9" * 5000
    with FakeServer(lambda *_: f"{huge} + 1 = 2\nAnswer: {huge}" if where == "reply" else "Answer: 1") as server:
        line = {"problem": [f"{huge} 1 2 3", "--task", "game24"], "reply": ["Is it 1?"]}.get(
            where, ["Which?", where, huge]
        )
        assert thinktree("solve", *line, "--model", "openai:fake", "--base-url", server.url).code in (0, 1, 2)
