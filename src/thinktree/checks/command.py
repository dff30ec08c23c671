"""A command as a check."""

import asyncio
import os
import re
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from thinktree.core.errors import InputError
from thinktree.core.text import clip
from thinktree.runtime import processes

PROBLEM_CHARACTERS = 20_000  # that fit safely in an environment variable
_SCRIPT = re.compile(r"[^\s'\"]+\.(?:py|sh|bash|js|mjs|ts|rb|pl|php|lua|R|jq|awk|ps1|bat)\b|(?<!\S)\./[\w./-]+")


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

    def scripts(self) -> list[Path]:
        """The scripts that the command names. If one is edited, a resumed run checks its answers again."""
        line = self.command if isinstance(self.command, str) else " ".join(self.command)
        return [(self.folder or Path()) / name for name in _SCRIPT.findall(line)]

    async def __call__(self, problem: str, answer: str) -> tuple[bool, str]:
        env = os.environ | {"THINKTREE_PROBLEM": problem[:PROBLEM_CHARACTERS].replace("\0", "")}
        async with self._turn:
            try:
                code, output = await processes.run(
                    self.command, answer.encode(), self.seconds, cwd=self.folder, env=env
                )
            except TimeoutError:
                return False, f"The check did not finish within {self.seconds:g} seconds."
            except OSError as error:
                raise InputError(f"The check command cannot be run: {error}. Check its path and permissions.") from None
        if code and self._broken.match(output.removeprefix("/bin/")):
            raise InputError(f"The check command cannot be run: {clip(output, 300)}. Check its spelling and path.")
        return code == 0, output
