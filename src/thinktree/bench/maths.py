"""Compares formulas with math-verify, in a process of its own: an answer such as 9^9^9^9 must not hang a bench."""

import contextlib
import json
import re
import subprocess
import sys
import threading

from thinktree.core.answers import marked_answer, same_answer
from thinktree.core.errors import InputError

SECONDS = 10  # for one comparison
LONGEST = 500  # characters of a formula

_IRRATIONAL = re.compile(r"[\^√π]|\*\*|sqrt|\\pi|\\infty")  # beside these, a number alone is not the answer
_FORMULA = re.compile(r"\\[a-zA-Z{]|^[(\[].*,.*[)\]]$|(?<![a-zA-Z])[a-zA-Z] ?[-+*/=] ?\w|[-+*/=] ?\d*[a-zA-Z]\b")


class Maths:
    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def same(self, answer: str, target: str) -> bool:
        """Plain numbers and words are compared as text. Only formulas need algebra."""
        given, wanted = ((marked_answer(text) or text).strip().strip("$") for text in (answer, target))
        plain = same_answer(answer, target)
        if given == wanted or max(len(given), len(wanted)) > LONGEST:
            return plain
        if _IRRATIONAL.search(given) or _IRRATIONAL.search(wanted):
            return self._verify(given, wanted)
        return plain or (any(map(_FORMULA.search, (given, wanted))) and self._verify(given, wanted))

    def _verify(self, given: str, wanted: str) -> bool:
        with self._lock:
            process = self._process = self._process or _start()
            assert process.stdin and process.stdout
            limit = threading.Timer(SECONDS, process.kill)
            limit.start()
            try:
                print(json.dumps([given, wanted]), file=process.stdin, flush=True)
                reply = process.stdout.readline()
            finally:
                limit.cancel()
            if not reply:
                self.close()
            return reply == "True\n"

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(OSError), process:
                process.kill()


def _start() -> "subprocess.Popen[str]":
    pipe = subprocess.PIPE
    command = [sys.executable, "-P", "-c", f"import {__name__} as maths; maths.serve()"]
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True)
    if not process.stdout or not process.stdout.readline():
        process.communicate()
        raise InputError("math-verify does not load. Reinstall it with: pip install 'thinktree[bench]'")
    return process


def serve() -> None:
    """Answer each line of standard input. The first line out says that the slow imports are done."""
    from math_verify import parse, verify  # type: ignore[import-untyped, unused-ignore]

    def formula(text: str) -> object:
        text = re.sub(r"(?:(?<!\\)sqrt|√) ?(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", text.replace("**", "^"))
        return parse("$" + re.sub(r"π|(?<![a-z\\])pi\b", r"\\pi ", text) + "$")

    print(verify(formula("2x"), formula("x+x")), flush=True)
    for line in sys.stdin:
        given, wanted = map(formula, json.loads(line))
        print(bool(verify(wanted, given)), flush=True)
