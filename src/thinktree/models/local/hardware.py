"""What this machine is good at: its device, its fast number type and its free memory."""

import contextlib
from pathlib import Path

import psutil
import torch

from thinktree.core.errors import InputError

# A container's memory limit, which psutil does not see, in both versions of cgroups.
_CONTAINER = (("/sys/fs/cgroup", "memory.max", "anon"), ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"))


def choose_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    device = torch.device(next(kind for kind in present if present[kind]) if name == "auto" else name)
    if (device.index or 0) >= present[device.type]:
        raise InputError(f"torch {torch.__version__} finds no {name} device here. Use device='auto'.")
    return device


def choose_precision(name: str, device: torch.device) -> str:
    if name == "int8" and device.type != "cpu":
        raise InputError(f"int8 runs on a CPU, not on {device.type}. Use precision='auto'.")
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    if device.type == "mps":
        return "bf16" if torch.backends.mps.is_macos_or_newer(14, 0) else "fp16"
    return "int8"


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = int(psutil.virtual_memory().available)
    for folder, limit, used in _CONTAINER:
        with contextlib.suppress(OSError, ValueError, KeyError):
            stats = dict(line.split() for line in Path(folder, "memory.stat").read_text().splitlines())
            free = min(free, int(Path(folder, limit).read_text()) - int(stats[used]))
    return free
