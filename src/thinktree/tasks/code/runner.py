"""Runs a program against a suite within limits, and says what happened."""

import contextlib
import functools
import json
import os
import secrets
import selectors
import subprocess
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, NamedTuple

from thinktree import sandbox
from thinktree.core.errors import InputError
from thinktree.core.text import clip, well_formed
from thinktree.sandbox import interpreter
from thinktree.sandbox.interpreter import START_SECONDS, TOO_SLOW, WAITING, steady
from thinktree.tasks.code.suite import Suite

OUTPUT_BYTES = 1_000_000
REPORT_BYTES = 20_000_000
WHOLE_RUN = 40  # all tests together may take this many times the processor time of one


@dataclass
class Report:
    """The same program and suite give the same report, so that a resumed run can replay it."""

    total: int
    outcomes: list[str] = field(default_factory=list)  # of the tests that ran: what went wrong, or "" for a pass
    error: str = ""  # why the other tests did not run

    @property
    def passes(self) -> int:
        return self.outcomes.count("")

    @property
    def passed(self) -> bool:
        return not self.error and 0 < self.passes == self.total

    @property
    def share(self) -> float:
        """Of the tests passed. An error after the last test counts as one more test."""
        return self.passes / max(self.total, len(self.outcomes) + bool(self.error), 1)

    @property
    def feedback(self) -> str:
        failures = [*[outcome for outcome in self.outcomes if outcome][:3], *filter(None, [self.error])]
        count = f"{self.passes} of {self.total} tests passed." if self.outcomes else "No test passed."
        return "\n".join([count, *(f"Failed: {failure}" for failure in failures)])


class _Stopped(Exception):
    """The process broke a limit or died. The message says how."""


class Runner(NamedTuple):
    sandboxed: bool = True
    seconds: float = 3.0  # of processor time for one test

    async def arun(self, program: str, suite: Suite) -> Report:
        return await interpreter.on_a_core(functools.partial(self.run, program, suite))

    def run(self, program: str, suite: Suite, cancelled: threading.Event | None = None) -> Report:
        if os.name != "posix":
            raise InputError("The task 'code' cannot run programs on Windows. Use it inside WSL 2.")
        token = secrets.token_hex(16)
        job = {
            "token": token,
            "program": well_formed(program),
            "tests": suite.source,
            "checks": suite.checks,
            "functions": suite.functions,
            "pytest": suite.pytest,
            "seconds": self.seconds,
        }
        script = resources.files(__package__).joinpath("harness.py").read_text(encoding="utf-8")
        report, running = Report(len(suite.checks) + len(suite.functions)), ""
        with interpreter.python(script, json.dumps(job).encode(), sandbox.platform(self.sandboxed)) as process:
            try:
                for kind, value in self._listen(process, token.encode(), cancelled or threading.Event()):
                    if kind == "begin":
                        running = value
                    elif kind == "total":
                        report.total = value
                    elif kind == "error":
                        report.error = steady(value)
                    elif kind == "outcome" and value is None:  # skipped
                        report.total -= 1
                    elif kind == "outcome":
                        report.outcomes.append(steady(value))
            except _Stopped as stop:
                if not running:
                    raise interpreter.cannot_start(str(stop), self.sandboxed) from None
                report.error = f"{steady(running)}\n  {stop}"
        if len(report.outcomes) < report.total and not report.error:
            report.error = f"{steady(running)}\n  It ended the run before the tests were over."
        return report

    def _listen(self, process: subprocess.Popen[bytes], token: bytes, cancelled: threading.Event) -> Iterator[Any]:
        """The harness's reports, up to its last."""
        assert process.stdout and process.stderr
        deadline, end = time.monotonic() + START_SECONDS, time.monotonic() + START_SECONDS + WHOLE_RUN * self.seconds
        pending, printed, received = b"", b"", 0
        with selectors.DefaultSelector() as pipes:
            pipes.register(process.stdout, selectors.EVENT_READ)
            pipes.register(process.stderr, selectors.EVENT_READ)
            while (events := pipes.select(0.05 if process.poll() is None else 0)) or process.returncode is None:
                if cancelled.is_set() or time.monotonic() > min(deadline, end):
                    raise _Stopped(TOO_SLOW)
                for pipe, _ in sorted(events, key=lambda event: event[0].fd):  # reports first: they name the test
                    if not (data := os.read(pipe.fd, 2**16)):
                        pipes.unregister(pipe.fileobj)
                    elif pipe.fileobj is process.stderr:
                        printed += data
                    else:
                        received += len(data)
                        *lines, pending = (pending + data).split(b"\n")
                        for line in lines:
                            if token not in line:
                                continue
                            kind, value = json.loads(line.partition(token)[2])
                            if kind == "end":
                                return
                            deadline = time.monotonic() + (START_SECONDS if kind == "ready" else WAITING * self.seconds)
                            yield kind, value
                if len(printed) > OUTPUT_BYTES or len(pending) > OUTPUT_BYTES or received > REPORT_BYTES:
                    raise _Stopped(interpreter.TOO_MUCH)
                if not pipes.get_map():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(0.05)
        if not received:
            raise _Stopped(clip(printed.decode(errors="replace")[-300:], 300))
        slow = process.returncode in interpreter.OUT_OF_TIME
        raise _Stopped(TOO_SLOW if slow else "It ended the process, or crashed, before the tests were over.")
