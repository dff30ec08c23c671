"""No sandbox, for --unsafe-no-sandbox. Of a policy, only the folder and the variables hold."""

import subprocess
from collections.abc import Sequence
from contextlib import AbstractContextManager

from thinktree.runtime import processes
from thinktree.sandbox.policy import Policy

MOVES_PATHS = False


def fault() -> str:
    return ""


def started(command: Sequence[str], policy: Policy, given: bytes) -> AbstractContextManager[subprocess.Popen[bytes]]:
    return processes.started(command, given, stderr=subprocess.PIPE, cwd=policy.folder, env=policy.variables)
