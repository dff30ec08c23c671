"""Runs a program against a suite within limits, and says what happened."""

import asyncio
import contextlib
import functools
import json
import os
import re
import secrets
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, NamedTuple

from thinktree.core.errors import InputError
from thinktree.core.text import clip, well_formed
from thinktree.sandbox import bubblewrap
from thinktree.tasks.code import interpreter
from thinktree.tasks.code.suite import Suite

OUTPUT_BYTES = 1_000_000
REPORT_BYTES = 20_000_000
START_SECONDS = 60  # for Python and pytest to start on a busy machine
WAITING = 4  # a test may wait this many times its processor time
WHOLE_RUN = 40  # and all tests together may take this many times that time
LIMITS = {"RLIMIT_AS": 2**30, "RLIMIT_FSIZE": 16_000_000, "RLIMIT_NOFILE": 128, "RLIMIT_CORE": 0}
PROCESSES = 32  # and threads

_TOO_SLOW = "It ran past the time limit: it loops for ever, waits, or is too slow."
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-f]*|(?<= id=')\d+")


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
        cancelled = threading.Event()
        try:
            return await asyncio.wrap_future(_cores().submit(self.run, program, suite, cancelled))
        finally:
            cancelled.set()

    def run(self, program: str, suite: Suite, cancelled: threading.Event | None = None) -> Report:
        token = secrets.token_hex(16)
        job = {
            "token": token,
            "program": well_formed(program),
            "tests": suite.source,
            "checks": suite.checks,
            "functions": suite.functions,
            "pytest": suite.pytest,
            "seconds": self.seconds,
            "packages": interpreter.package_folders(),
            "user": bubblewrap.NOBODY if self.sandboxed and bubblewrap.is_root() else None,
            # Outside a sandbox the kernel would count all the user's other processes against that limit.
            "limits": LIMITS | ({"RLIMIT_NPROC": PROCESSES} if self.sandboxed else {}),
        }
        script = resources.files(__package__).joinpath("harness.py").read_text(encoding="utf-8")
        report, running = Report(len(suite.checks) + len(suite.functions)), ""
        with interpreter.python(script, json.dumps(job).encode(), self.sandboxed) as process:
            try:
                for kind, value in self._listen(process, token.encode(), cancelled or threading.Event()):
                    if kind == "begin":
                        running = value
                    elif kind == "total":
                        report.total = value
                    elif kind == "error":
                        report.error = _steady(value)
                    elif kind == "outcome" and value is None:  # skipped
                        report.total -= 1
                    elif kind == "outcome":
                        report.outcomes.append(_steady(value))
            except _Stopped as stop:
                if not running:
                    raise self._cannot_start(str(stop)) from None
                report.error = f"{_steady(running)}\n  {stop}"
        if len(report.outcomes) < report.total and not report.error:
            report.error = f"{_steady(running)}\n  It ended the run before the tests were over."
        return report

    def _cannot_start(self, cause: str) -> InputError:
        if self.sandboxed:
            return bubblewrap.no_sandbox(f"Python did not start in bubblewrap ({cause})")
        return InputError(f"Python did not start for the tests ({cause}). Check its installation.")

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
                    raise _Stopped(_TOO_SLOW)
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
                    raise _Stopped("It printed more than the limit of 1 MB.")
                if not pipes.get_map():
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(0.05)
        if not received:
            raise _Stopped(clip(printed.decode(errors="replace")[-300:], 300) or "it gave no reason")
        slow = process.returncode in (-signal.SIGPROF, 128 + signal.SIGPROF)  # bubblewrap adds the 128
        raise _Stopped(_TOO_SLOW if slow else "It ended the process, or crashed, before the tests were over.")


def _steady(text: str) -> str:
    return well_formed(_ADDRESS.sub("...", text))


@functools.cache
def _cores() -> ThreadPoolExecutor:
    """One program a core, however many searches run at once: more would turn load into time-outs."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return ThreadPoolExecutor(min(count, 8), "thinktree-code")
