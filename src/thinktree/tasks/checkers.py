"""The user's check as a command or a JSON Schema."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime.files import read_text

OUTPUT_BYTES = 20_000  # kept of a command's output
PROBLEM_CHARACTERS = 20_000  # that fit safely in an environment variable


class CommandCheck:
    """Gives a command the answer on its standard input. Exit 0 passes, and its output is the feedback."""

    def __init__(self, command: str | Sequence[str], folder: Path | None = None, seconds: float = 60) -> None:
        self.command, self.folder, self.seconds = command, folder, seconds
        self._turn = asyncio.Lock()  # one at a time: a user's script may write to a fixed file
        # These name the command itself, so they are no verdict on an answer, even one that it runs.
        program = re.escape("".join((command.split() if isinstance(command, str) else command)[:1]))
        self._broken = re.compile(
            rf"sh: (?:\d+: )?{program}: .*(?:not found|denied|No such file)$|\S+: can't open file "
        )
        if not isinstance(command, str) and not shutil.which(command[0]):
            if command[0] in ("python", "python3"):
                self.command = [sys.executable, *command[1:]]
            elif not ((folder or Path()) / command[0]).is_file():
                raise InputError(f"The check's program {command[0]!r} was not found. Check its name and your PATH.")

    async def __call__(self, problem: str, answer: str) -> tuple[bool, str]:
        async with self._turn:
            process = await self._start(problem)
            try:
                async with asyncio.timeout(self.seconds):
                    _, output = await asyncio.gather(_feed(process, answer), _drain(process))
                    code = await process.wait()
            except TimeoutError:
                return False, f"The check did not finish within {self.seconds:g} seconds."
            finally:
                await _kill(process)
        if code and self._broken.match(output.removeprefix("/bin/")):
            raise InputError(f"The check command cannot be run: {clip(output, 300)}. Check its spelling and path.")
        return code == 0, output

    async def _start(self, problem: str) -> asyncio.subprocess.Process:
        options: dict[str, Any] = {
            "stdin": asyncio.subprocess.PIPE,
            "stdout": asyncio.subprocess.PIPE,
            "stderr": asyncio.subprocess.STDOUT,
            "cwd": self.folder,
            "env": os.environ | {"THINKTREE_PROBLEM": problem[:PROBLEM_CHARACTERS].replace("\0", "")},
            "start_new_session": True,
        }
        try:
            if isinstance(self.command, str):
                return await asyncio.create_subprocess_shell(self.command, **options)
            return await asyncio.create_subprocess_exec(*self.command, **options)
        except OSError as error:
            raise InputError(f"The check command cannot be run: {error}. Check its path and permissions.") from None


async def _feed(process: asyncio.subprocess.Process, answer: str) -> None:
    assert process.stdin
    with contextlib.suppress(ConnectionError):  # it need not read its input
        process.stdin.write(answer.encode())
        await process.stdin.drain()
    process.stdin.close()


async def _drain(process: asyncio.subprocess.Process) -> str:
    assert process.stdout
    kept = b""
    while chunk := await process.stdout.read(65536):
        kept = (kept + chunk)[-OUTPUT_BYTES:]
    return kept.decode(errors="replace").strip()


async def _kill(process: asyncio.subprocess.Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL) if sys.platform != "win32" else process.kill()
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.communicate(), 1)


class SchemaCheck:
    """Passes an answer that is JSON and fits a schema, given as a mapping or as a file."""

    def __init__(self, schema: Mapping[str, Any] | str | Path) -> None:
        import jsonschema
        import referencing

        source = "The schema" if isinstance(schema, Mapping) else str(schema)
        try:
            self.schema = dict(schema) if isinstance(schema, Mapping) else json.loads(read_text(schema))
            if not isinstance(self.schema, dict):
                raise InputError(f'{source} is not a JSON Schema: it must be an object, as in {{"type": "array"}}.')
            kind = jsonschema.validators.validator_for(self.schema)
            kind.check_schema(self.schema)
        except json.JSONDecodeError as error:
            raise InputError(f"{source}, line {error.lineno}: {error.msg}. It must be JSON.") from None
        except jsonschema.SchemaError as error:
            raise InputError(f"{source} is not a valid JSON Schema, at {error.json_path}: {error.message}.") from None
        except RecursionError:
            raise InputError(f"{source} is nested too deeply. Flatten it with $defs.") from None
        self._validator = kind(self.schema, registry=referencing.Registry())  # an empty registry fetches nothing

    def __call__(self, problem: str, answer: str) -> tuple[bool, str]:
        from referencing.exceptions import Unresolvable

        try:
            errors = list(self._validator.iter_errors(json.loads(answer, parse_constant=_not_json)))
        except ValueError as error:
            return False, f"It is not JSON: {error}."
        except Unresolvable as error:
            raise InputError(f"The schema refers to {error.ref}, which is not in it. Move that into $defs.") from None
        return not errors, "\n".join(f"{error.json_path}: {clip(error.message, 300)}" for error in errors[:5])


def _not_json(constant: str) -> None:
    raise ValueError(f"{constant} is not a JSON value")
