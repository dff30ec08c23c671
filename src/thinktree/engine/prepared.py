"""Keeps a quantised network on disk, and opens it again without copying.

A file holds the tensors, each padded to 64 bytes; an index as JSON; and the length of that index in 8 bytes.
"""

import contextlib
import hashlib
import json
import logging
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import platformdirs
import torch
from torch import Tensor, nn

from thinktree.engine import files
from thinktree.engine.kernels.simd import PANEL
from thinktree.engine.threads import check
from thinktree.runtime.files import user_path

log = logging.getLogger("thinktree")

FORMAT = 1  # of the file, and of the kernels' packed weights
INTACT_MTIME = 946_684_800  # set on each finished file. One that was written to since has its sums checked


def path_for(source: str, *folders: Path) -> Path:
    """The name changes with the model's revision, or its folder's files, with the format, and with the CPU's panels."""
    home = os.environ.get("THINKTREE_CACHE") or platformdirs.user_cache_path("thinktree", appauthor=False)
    which = hashlib.sha256(os.fsencode(files.folder_of(source) or source)).hexdigest()[:8]
    parts = [PANEL, *(files.fingerprint(str(each)) for each in folders)]
    version = hashlib.sha256(os.fsencode(repr(parts))).hexdigest()[:12]
    name = re.sub(r"[^\w-]", "_", Path(source).name, flags=re.ASCII)[:60]
    return user_path(home) / "weights" / f"{name}-{which}.{version}-{FORMAT}.int8"


@contextlib.contextmanager
def locked(path: Path, stop: threading.Event) -> Iterator[None]:
    """Wait until no other process is preparing this model. Where nothing can be written, there is no need to."""
    lock = filelock.FileLock(path.with_name(f"{path.name.partition('.')[0]}.lock"))
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            while not lock.is_locked:
                check(stop)
                with contextlib.suppress(filelock.Timeout):
                    held.enter_context(lock.acquire(timeout=0.2))
        yield


def save(network: Any, path: Path) -> None:
    """Call it while `locked`. It replaces this model's older files, and whatever a killed process left."""
    draft, index = path.with_suffix(".part"), {}
    try:
        for old in path.parent.glob(f"{path.name.partition('.')[0]}.*-*"):
            old.unlink()
        with draft.open("wb") as file:
            for name, tensor in _tensors(network).items():
                data = tensor.detach().contiguous().flatten().view(torch.uint8).numpy()
                index[name] = (file.tell(), str(tensor.dtype), list(tensor.shape), _checksum(data))
                file.writelines([data.data, bytes(-len(data) % 64)])
            text = json.dumps(index).encode()
            file.writelines([text, len(text).to_bytes(8)])
            file.flush()
            os.fsync(file.fileno())
        os.utime(draft, (INTACT_MTIME, INTACT_MTIME))
        draft.replace(path)
    except OSError as error:
        log.warning(
            "The prepared weights cannot be kept in %s (%s), so each start prepares them again. "
            "Make room there, or name another folder in THINKTREE_CACHE.", path.parent, error.strerror
        )  # fmt: skip
        with contextlib.suppress(OSError):
            draft.unlink()


def restore(network: Any, path: Path) -> bool:
    """Give a network with no weights those of the file. False if there is none, or it is damaged."""
    try:
        whole = np.memmap(path, mode="c")
        intact = path.stat().st_mtime == INTACT_MTIME
        index_bytes = min(int.from_bytes(bytes(whole[-8:])), 1 << 24)
        index = json.loads(bytes(whole[-8 - index_bytes : -8]))
        for name, empty in _tensors(network).items():
            start, kind, shape, checksum = index[name]
            dtype = getattr(torch, kind.removeprefix("torch."))
            data = whole[start : start + empty.numel() * dtype.itemsize]
            if list(empty.shape) != shape or not (intact or _checksum(data) == checksum):
                raise ValueError(name)
            tensor = torch.from_numpy(data).view(dtype).view(shape)
            if isinstance(empty, nn.Parameter):
                tensor = nn.Parameter(tensor, requires_grad=False)
            module, _, attribute = name.rpartition(".")
            setattr(network.get_submodule(module), attribute, tensor)
    except OSError:
        return False
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        log.warning("%s is damaged, so it is prepared again.", path)
        return False
    return not any(tensor.is_meta for tensor in _tensors(network).values())


def _tensors(network: Any) -> dict[str, Tensor]:
    return {**dict(network.named_parameters()), **dict(network.named_buffers())}


def _checksum(data: Any) -> int:
    """A plain sum, which runs at the speed of memory."""
    whole = len(data) // 8 * 8
    return int(data[:whole].view(np.uint64).sum()) + int(data[whole:].sum())
