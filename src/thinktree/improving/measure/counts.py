"""Reads how many tests passed from what common test runners print."""

import re

_RAN = re.compile(r"(?m)^Ran (\d{1,9}) tests?|^(?:\[\w+\] )?Tests run: (\d{1,9})|^(\d{1,9}) (?:examples|runs|tests),")
_WRONG = re.compile(r"(?i)(?<!expected )\b(?:failures|errors)[=:] ?(\d{1,9})|(\d{1,9}) (?:failures?|errors?)\b")
_OUTCOME = re.compile(r"(?m)(?<![\w.])(\d{1,9}) (passed|passing|failed|failing|errors?)\b|^[#ℹ] (pass|fail) +(\d{1,9})")


def counts(output: str) -> tuple[int, int] | None:
    """The tests that passed, and those that ran: of pytest, unittest, Jest, Mocha, Cargo, Go, Maven, RSpec and TAP."""
    if ran := [*_RAN.finditer(output)]:
        total = int(ran[-1][ran[-1].lastindex or 0])
        wrong = sum(int(a or b) for a, b in _WRONG.findall(output[ran[-1].start() :][:200]))
        total -= sum(map(int, re.findall(r"(?i)\bskipped[=:] ?(\d{1,9})", output[ran[-1].start() :][:200])))
        return max(total - wrong, 0), max(total, 0)
    lines = [line for line in output.splitlines() if _OUTCOME.search(line) and "Test Suites" not in line]
    if several := [line for line in lines if re.match(r"test result:|[#ℹ] |\s*\d+ (?:passing|failing)", line)]:
        lines = several
    found = [
        (int(a or d), b or c) for line in (lines if several else lines[-1:]) for a, b, c, d in _OUTCOME.findall(line)
    ]
    if all(word.startswith("error") for _, word in found) and not could_not_collect(output):
        found = []  # they are a linter's or a compiler's
    found = found or [(1, word.lower()) for word in re.findall(r"(?m)^--- (PASS|FAIL):", output)]
    total = sum(number for number, _ in found)
    return (sum(number for number, word in found if word.startswith("pass")), total) if total else None


def could_not_collect(output: str) -> bool:
    """Whether pytest's summary ends with errors, which stand for files and fixtures rather than for tests."""
    return bool(re.search(r"(?m)\d errors? in [\d.]+s\b|^(?:\d+ \w+, )*\d+ errors?$", output))
