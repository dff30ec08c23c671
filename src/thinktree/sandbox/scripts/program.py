"""Runs the program of the job on standard input. Standard error carries a first line, `READY`, and the traceback."""

import builtins
import io
import json
import os
import random
import signal
import sys
import traceback
import types

READY = b"ready\n"
NAME = "program.py"
FRAMES = 4  # the innermost ones of a traceback
WIDTH = 300  # characters of one of its lines


def run(source: str) -> str:
    """What went wrong, if anything."""
    module = types.ModuleType("__main__")
    vars(module)["__file__"] = NAME
    sys.modules["runner"] = sys.modules["__main__"]  # or our own names would be freed
    sys.modules["__main__"] = module
    try:
        exec(compile(source, NAME, "exec"), vars(module))
    except BaseException as error:
        if isinstance(error, SystemExit) and not error.code:
            return ""
        places = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == NAME]
        if isinstance(error, MemoryError):  # make room to say so
            traceback.clear_frames(error.__traceback__)
            vars(module).clear()
        return explain(error, places, source)
    return ""


def explain(error: BaseException, places: list[int], source: str) -> str:
    message = str(error)
    if isinstance(error, SyntaxError) and error.filename == NAME:
        places = [error.lineno or 1]
        message = error.msg
    elif isinstance(error, RecursionError):  # it may strike anywhere, so give each line of the cycle once
        places = [place for place in dict.fromkeys(places) if places.count(place) > 1]
        message = "maximum recursion depth exceeded"
    lines = dict(enumerate(source.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1))
    said = [f"line {place}: {lines.get(place, '').strip()}" for place in places[-FRAMES:]]
    said.append(f"{type(error).__name__}: {' '.join(message.split())}".removesuffix(": "))
    return "\n".join(line[:WIDTH] for line in said)


def main() -> None:
    job = json.load(sys.stdin)
    output = io.TextIOWrapper(sys.stdout.buffer, "utf-8", "replace", newline="\n", line_buffering=True)
    sys.stdin = io.TextIOWrapper(io.BytesIO(job["stdin"].encode(errors="replace")), "utf-8")
    sys.stdout = output
    sys.stderr = io.StringIO()
    vars(builtins).update(exit=sys.exit, quit=sys.exit)
    random.seed(0)
    os.write(2, READY)
    signal.setitimer(signal.ITIMER_PROF, job["seconds"])  # processor time; its signal ends the process
    fault = run(job["source"])
    if not output.closed:
        output.flush()
    os.write(2, fault.encode(errors="replace"))
    os._exit(0)  # threads and exit handlers of the program get no more time


if __name__ == "__main__":
    main()
