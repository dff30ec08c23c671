"""Finds out whether the start fails for want of something that the sandbox withholds, and which flag lets that in.

The user's own files run once more with it all let in, but never the network. Only the kind of failure is compared:
that run's output is neither stored nor sent.
"""

import os
import re
import shlex
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from pathlib import Path

from thinktree.improving.measure.commands import TIMED_OUT, Trial
from thinktree.improving.workspace.access import Access
from thinktree.improving.workspace.shell import Shell
from thinktree.sandbox import toolchains

NARROWING_SECONDS = 90  # after which we name all that is still in question

_FAILURE = re.compile(
    r"\b[A-Z]\w*(?:Error|Exception)\b|\.\w{1,4}(?::|\", line )\d+|^(?:FAILED|ERROR|FAIL:?|--- FAIL:) \S+"
    r"|No such file|not found|not set|Permission denied|ENOENT",
    re.MULTILINE,
)
_NO_NETWORK = re.compile(
    r"(?i)network is unreachable|failure in name resolution|ENETUNREACH|EAI_AGAIN|could not resolve host"
    r"|network (?:connectivity is|was) disabled|ENOTCACHED|--offline|dial (?:tcp|udp).*(?:lookup|:53)"
)
_REFUSED = re.compile(r"(?i)connection ?refused|ECONNREFUSED|(?:couldn't|could not|failed to) connect")
_NEVER = {Path("/", name) for name in ("proc", "sys", "dev", "run", "tmp", "var/run", "var/tmp", "var/lock")}

_Thing = str | Path  # a variable's name, or a path


async def missing(shell: Shell, start: Trial, run: Callable[[], Awaitable[Trial]]) -> str:
    """The message for the user, or nothing if the start does the same with everything let in."""
    if start.code == TIMED_OUT or start.metric is not None:
        return ""
    if shell.sandboxed and not (shell.access.network or start.passed) and _needs_network(start.output):
        return _message(start, ["--allow-network"])
    things = await _Probe(shell, run).needed(start) if shell.sandboxed else _named_in(start, shell)
    return _message(start, [_flag(thing, shell.project.folder) for thing in things]) if things else ""


class _Probe:
    def __init__(self, shell: Shell, run: Callable[[], Awaitable[Trial]]) -> None:
        self._shell, self._run = shell, run
        self._deadline = time.monotonic() + NARROWING_SECONDS

    async def needed(self, start: Trial) -> list[_Thing]:
        things = _withheld(self._shell, start.output)
        self._free = await self._with(things)
        if "Read-only file system" in self._free.output:  # a tool has found its own folder, and cannot write there
            things = [thing for thing in things if isinstance(thing, str) or thing.name in start.output]
            self._free = await self._with(things)
        if self._free.code == TIMED_OUT or self._free.output.startswith("bwrap:"):
            return []
        if self._is_as_if_free(start) or self._is_as_if_free(await self._with([])):  # the second has no network either
            return []
        return await self._fewest([], sorted(things, key=lambda thing: Path(thing).name not in start.output))

    async def _with(self, things: Sequence[_Thing]) -> Trial:
        usual = self._shell.access
        variables = [*usual.variables, *(thing for thing in things if isinstance(thing, str))]
        paths = [*usual.paths, *(thing for thing in things if isinstance(thing, Path))]
        with self._shell.given(Access(variables, paths, network=False)):
            return await self._run()

    def _is_as_if_free(self, trial: Trial) -> bool:
        """Whether it fails in no way in which it does not with everything let in."""
        own, usual = (set(_FAILURE.findall(each.output)) for each in (trial, self._free))
        return trial.passed == self._free.passed and (trial.passed or own <= usual)

    async def _fewest(self, kept: list[_Thing], things: list[_Thing]) -> list[_Thing]:
        """Those of `things` that are needed beside `kept`, by halving (QuickXplain)."""
        if len(things) <= 1 or time.monotonic() > self._deadline:
            return things
        first, second = things[: len(things) // 2], things[len(things) // 2 :]
        for half in (first, second):
            if self._is_as_if_free(await self._with(kept + half)):
                return await self._fewest(kept, half)
        second = await self._fewest(kept + first, second)
        return await self._fewest(kept + second, first) + second


def _withheld(shell: Shell, output: str) -> list[_Thing]:
    """Paths are those that the output names, and what lies beside the project, the home and the folders above them."""
    folder, home = shell.project.folder, Path.home()
    opened = {*folder.parents, home, *home.parents, Path("/etc"), Path("/var"), Path("/opt")}
    opened |= {home / name for name in (".config", ".cache", ".local", ".local/share")}
    opened -= {*_NEVER, folder}
    listed = opened - {home / ".cache"}
    beside = [path for each in listed if os.access(each, os.R_OK | os.X_OK) for path in sorted(each.iterdir())[:200]]
    named = [Path(os.path.normpath(folder / word)) for word in re.findall(r"(?<![\w/])\.{0,2}/[\w./@+-]{3,}", output)]
    seen = {*shell.readable, *shell.access.paths, folder}
    holders = {above for each in (*opened, folder) for above in (each, *each.parents)}

    def is_withheld(path: Path) -> bool:
        real = Path(os.path.realpath(path))
        if not os.access(real, os.R_OK) or not (real.is_file() or real.is_dir()):
            return False
        is_the_kernels = real in _NEVER or real.parts[1:2] in (("proc",), ("dev",), ("run",), ("sys",))
        is_seen = not seen.isdisjoint([path, *path.parents])
        return not (is_the_kernels or real in holders or is_seen)

    paths = filter(is_withheld, dict.fromkeys([*named, *beside]))
    return [*shell.hidden, *_variables(shell), *paths]


def _variables(shell: Shell) -> list[str]:
    given = {*toolchains.variables(), *shell.access.variables, "HOME", "TMPDIR", "PWD", "NO_COLOR", "GOCACHE"}
    return sorted(name for name in os.environ if name not in given and not name.startswith(("XDG_", "PYTEST_CURRENT")))


def _named_in(start: Trial, shell: Shell) -> list[_Thing]:
    """Without a sandbox nothing could hold such a run back, so only what the failure itself names counts."""
    faults = [line for line in start.output.splitlines() if re.search(r"KeyError|No such file|ENOENT|not set", line)]
    words = set(re.findall(r"[\w.-]+", "\n".join(faults)))
    things: list[_Thing] = [*shell.hidden, *_variables(shell)]
    return [] if start.passed else [each for each in things if Path(each).name in words]


def _needs_network(output: str) -> bool:
    """A refused connection may be the bug, unless something on this machine does listen on its port."""
    if _NO_NETWORK.search(output):
        return True
    return bool(_REFUSED.search(output)) and not _listening().isdisjoint(re.findall(r"(?<!line )\b\d{4,5}\b", output))


def _listening() -> set[str]:
    tables = [path.read_text() for path in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if path.exists()]
    return {str(int(port, 16)) for port in re.findall(r"(?m)^ *\d+: \w+:(\w{4}) \w+:\w{4} 0A", "\n".join(tables))}


def _flag(thing: _Thing, folder: Path) -> str:
    if isinstance(thing, str):
        return f"--env {shlex.quote(thing)}"
    return f"--read {shlex.quote(str(thing.relative_to(folder) if thing.is_relative_to(folder) else thing))}"


def _message(start: Trial, flags: Iterable[str]) -> str:
    flags = list(flags)
    remedy = f"add: {' '.join(flags)}" if len(flags) <= 6 else f"add those that it needs of: {' '.join(flags[:40])}"
    if start.passed:
        return f"The check passes only because the sandbox withholds something from it. To let that in, {remedy}"
    return f"The start fails for want of something that the sandbox withholds. To let that in, {remedy}"
