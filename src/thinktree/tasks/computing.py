"""Runs a program that a model wrote to work out an answer."""

import os

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.tasks.calculator import Unsupported, calculate
from thinktree.tasks.code.runner import Runner
from thinktree.tasks.code.suite import Suite

LONGEST = 20_000  # characters of a program

_MARK = "printed>"
# The sandbox reports only on tests, so the output comes back as the message of a test that fails.
_CAPTURE = f"""
import contextlib, io
def output():
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(PROGRAM, "program", "exec"), {{"__name__": "__main__"}})
    raise SystemError({_MARK!r} + printed.getvalue().strip().rpartition("\\n")[2][:200])
"""


async def output_of(program: str) -> tuple[str, str]:
    """What it prints, and why it failed if it did. The calculator goes first: it is faster, and works anywhere."""
    if len(program) > LONGEST:
        return "", "the program is too long"
    try:
        output = calculate(program)
    except Unsupported:
        output, fault = await _in_sandbox(program)
        if fault:
            return "", fault
    except (SyntaxError, ArithmeticError, TypeError, ValueError, RecursionError, MemoryError) as error:
        return "", f"the program fails: {type(error).__name__}: {clip(str(error), 200)}"
    return output, "" if output.strip() else "the program printed nothing"


async def _in_sandbox(program: str) -> tuple[str, str]:
    unsafe = "", "the program does more than arithmetic, and there is no sandbox to run it in"
    if os.name != "posix":
        return unsafe
    try:
        report = await Runner().arun(f"PROGRAM = {program!r}\n{_CAPTURE}", Suite("output()", (0,)))
    except InputError:
        return unsafe
    outcome = report.error or report.outcomes[0]
    _, mark, output = outcome.rpartition(f"SystemError: {_MARK}")
    return (
        (output.partition("\n")[0], "")
        if mark
        else ("", f"the program fails: {clip(outcome.partition(chr(10))[2], 200)}")
    )
