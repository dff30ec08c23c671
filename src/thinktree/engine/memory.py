"""The memory that this process may still take. Asking loads no torch."""

import contextlib
from pathlib import Path

import psutil

# A container's memory limit, which psutil does not see, in both versions of cgroups.
_CONTAINER = (("/sys/fs/cgroup", "memory.max", "anon"), ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"))


def free_ram() -> int:
    free = int(psutil.virtual_memory().available)
    for folder, limit, used in _CONTAINER:
        with contextlib.suppress(OSError, ValueError, KeyError):
            stats = dict(line.split() for line in Path(folder, "memory.stat").read_text().splitlines())
            free = min(free, int(Path(folder, limit).read_text()) - int(stats[used]))
    return free
