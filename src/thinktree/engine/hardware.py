"""What this machine is good at: its device, its fast number type and its free memory."""

import torch

from thinktree.core.errors import InputError
from thinktree.engine.memory import free_ram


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
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else free_ram()


def has_bf16_tiles(device: torch.device) -> bool:
    """Whether this is a CPU with AMX, which multiplies several times as fast in bf16 as in fp32."""
    can_tell = hasattr(torch.cpu, "get_capabilities")  # an older torch cannot
    return device.type == "cpu" and can_tell and bool(torch.cpu.get_capabilities().get("amx_bf16"))
