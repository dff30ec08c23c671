"""Runs a Python program that a model wrote, and says what it printed."""

import contextlib
import functools
import json
import subprocess
import threading
import time
from typing import IO, NamedTuple

from thinktree import sandbox
from thinktree.core.text import clip, well_formed
from thinktree.sandbox import interpreter, scripts, webassembly
from thinktree.sandbox.scripts.program import READY

OUTPUT_BYTES = 1_000_000


class Ran(NamedTuple):
    output: str  # all that it printed, even if it then failed, up to `OUTPUT_BYTES`
    error: str = ""  # why it failed: lines such as "line 3: x = 1 / 0", and last the exception or the broken limit
    timed_out: bool = False


def platform() -> sandbox.Platform:
    """Where programs run on this machine. Raises `InputError`, with the remedy, if it has no sandbox."""
    return sandbox.platform(sandboxed=True, others=[webassembly])


async def run(source: str, seconds: float = 3.0, stdin: str = "") -> Ran:
    """`seconds` are of processor time. `random` and string hashes are seeded, so a program repeats itself.

    Raises `InputError`, with the remedy, if this machine has no sandbox.
    """
    if seconds <= 0:
        raise ValueError("A program needs more than 0 seconds.")
    return await interpreter.on_a_core(functools.partial(_run, source, seconds, stdin))


def _run(source: str, seconds: float, stdin: str, cancelled: threading.Event) -> Ran:
    job = json.dumps({"source": well_formed(source), "seconds": seconds, "stdin": stdin})
    printed, errors = bytearray(), bytearray()
    with interpreter.python(scripts.text("program"), job.encode(), platform()) as process:
        pipes = (process.stdout, printed), (process.stderr, errors)
        readers = [threading.Thread(target=_read, args=pipe, daemon=True) for pipe in pipes]
        for reader in readers:
            reader.start()
        deadline = time.monotonic() + interpreter.START_SECONDS
        while process.poll() is None and len(printed) <= OUTPUT_BYTES:
            if READY in errors:
                deadline = min(deadline, time.monotonic() + interpreter.WAITING * seconds)
            if cancelled.is_set() or time.monotonic() > deadline:
                break
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.02)
        code = process.returncode
        for reader in readers if code is not None else ():
            reader.join(1)  # a child that it left behind may keep the pipe open

    output = printed[:OUTPUT_BYTES].decode(errors="replace")
    before, ready, fault = errors.partition(READY)
    if not ready:
        raise interpreter.cannot_start(clip(before[-300:].decode(errors="replace"), 300), sandboxed=True)
    if len(printed) > OUTPUT_BYTES:
        return Ran(output, interpreter.TOO_MUCH)
    if code is None or code in interpreter.OUT_OF_TIME:
        return Ran(output, interpreter.TOO_SLOW, timed_out=True)
    if code:
        return Ran(output, "It ended the process, or crashed.")
    return Ran(output, interpreter.steady(fault[-2000:].decode(errors="replace")))


def _read(pipe: IO[bytes], kept: bytearray) -> None:
    with contextlib.suppress(ValueError, OSError):  # the pipe is closed once the program has ended
        while len(kept) <= OUTPUT_BYTES and (chunk := pipe.read(2**16)):
            kept.extend(chunk)
