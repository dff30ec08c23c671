"""Compares formulas with math-verify, in a process of its own.

Its own time limit needs the main thread, and fails on Windows. A process can be ended from anywhere, and an answer
such as 9^9^9^9 must not hang a search.
"""

import atexit
import contextlib
import functools
import json
import re
import subprocess
import sys
import threading
from typing import Any

from thinktree.core.errors import InputError

SECONDS = 5  # for one comparison


class _Verifier:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        self._too_slow: set[str] = set()
        atexit.register(self.close)

    def equal(self, first: str, second: str) -> bool:
        with self._lock:
            if self._too_slow & {first, second}:
                return False
            if (same := self._ask(first, second)) is None:
                slow = self._ask(first, "0") is None  # so that it does not also hold up every later comparison
                self._too_slow.add(first if slow else second)
            return bool(same)

    def _ask(self, first: str, second: str) -> bool | None:
        process = self._process = self._process or _start()
        assert process.stdin and process.stdout
        limit, reply = threading.Timer(SECONDS, process.kill), ""
        limit.start()
        try:
            with contextlib.suppress(OSError):
                print(json.dumps([first, second]), file=process.stdin, flush=True)
                reply = process.stdout.readline()
        finally:
            limit.cancel()
            if not reply:
                self.close()
        return reply == "True\n" if reply else None

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), process:
                process.kill()


_verifier = functools.cache(_Verifier)


@functools.lru_cache(maxsize=4096)
def equal_formulas(first: str, second: str) -> bool:
    return _verifier().equal(first, second)


def _start() -> "subprocess.Popen[str]":
    pipe, command = subprocess.PIPE, [sys.executable, "-P", "-c", f"import {__name__} as formulas; formulas.serve()"]
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, start_new_session=True
    )
    if not process.stdout or not process.stdout.readline():
        process.communicate()
        raise InputError("math-verify does not load. Reinstall it with: pip install --force-reinstall math-verify")
    return process


def serve() -> None:
    """Answer each line of standard input. The first line out says that the slow imports are done."""
    from math_verify import parse, verify  # type: ignore[import-untyped, unused-ignore]

    def formula(text: str) -> Any:
        text = re.sub(r"(?:(?<!\\)sqrt|√) ?(?:\(([^()]*)\)|(\d+|\w))", r"\\sqrt{\1\2}", text.replace("**", "^"))
        text = re.sub(r"(?<![a-z\\])(pi|sin|cos|tan|ln|log)\b", r"\\\1 ", text.replace("π", " pi "))
        return parse("$" + text.replace("∞", r"\infty ").replace("±", r"\pm ") + "$", parsing_timeout=None)

    def same(first: Any, second: Any) -> bool:
        if not any(verify(*pair, timeout_seconds=None) for pair in ((first, second), (second, first))):
            return False
        with contextlib.suppress(TypeError, AttributeError, OverflowError):
            one, other = complex(first[0]), complex(second[0])
            return abs(one - other) <= 1e-4 * abs(one)  # it rounds to six places, where all small numbers are 0
        return True

    print(same(formula("2x"), formula("x+x")), flush=True)
    for line in sys.stdin:
        print(same(*map(formula, json.loads(line))), flush=True)
