"""The folder that a training writes: the best adapter, its manifest and card, and the checkpoint."""

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from thinktree.core.errors import InputError
from thinktree.models.scorer import MANIFEST, Manifest
from thinktree.runtime.files import user_path
from thinktree.train.card import card
from thinktree.train.report import Report

FORMAT = 1
_SCRATCH = ".thinktree-"  # how the name of a scratch folder begins
_MAY_CHANGE = ("minutes", "epochs", "device", "ray", "base_url", "store", "data", "runs", "hold_out")  # on resuming


class Folder:
    def __init__(self, out: str | os.PathLike[str], written: str) -> None:
        self.path, self._written = user_path(out).resolve(), written
        self.checkpoint_path = self.path / "checkpoint.safetensors"

    def earlier(self) -> tuple[Report, dict[str, Any]] | None:
        """The training that the folder holds, and its learner's memory. Refuses a folder that holds anything else."""
        from safetensors import SafetensorError, safe_open

        with self._writing():
            nearest = next(path for path in (self.path, *self.path.parents) if path.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise InputError(f"Cannot train into {self.path}: {nearest} is not a folder that can be written.")
            if nearest != self.path or all(path.name.startswith(_SCRATCH) for path in self.path.iterdir()):
                return None
        with contextlib.suppress(OSError, SafetensorError, LookupError, TypeError, ValueError):
            with safe_open(self.checkpoint_path, "numpy") as file:
                record = json.loads(file.metadata()["thinktree"])
            if record["format"] > FORMAT:
                raise InputError(f"{self.path} was written by a newer thinktree. Upgrade, or choose another --out.")
            return Report(**record["report"] | {"out": str(self.path)}), dict(record["memory"])
        raise InputError(f"{self.path} is not empty, and holds no checkpoint to go on from. Choose another --out.")

    def check_same(self, earlier: Report, kind: str, task: str, options: dict[str, Any]) -> None:
        was = earlier.options | {"kind": earlier.kind, "task": earlier.task}
        now = options | {"kind": kind, "task": task}
        fixed = (was.keys() | now.keys()) - set(_MAY_CHANGE)
        for name in ["kind", "task", *sorted(fixed)]:
            if was.get(name) != now.get(name):
                raise InputError(
                    f"{self.path} holds another training: its {name.replace('_', '-')} is {was.get(name)}, not "
                    f"{now.get(name)}. Give the same options to go on with it, or choose another --out."
                )

    def keep(self, network: Any, report: Report) -> None:
        """Make these weights the folder's own."""
        manifest = Manifest(
            kind=report.kind,
            task=report.task,
            written=self._written,
            four_bit=bool(report.options.get("four_bit")),
            measures={name: value for name, value in report.best.items() if name not in ("slope", "offset")},
            **{name: report.best[name] for name in ("slope", "offset") if name in report.best},
        )
        with self._replacing() as scratch:
            network.save_pretrained(scratch, safe_serialization=True, save_embedding_layers=False)
            (scratch / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")

    def checkpoint(self, pack: Callable[[dict[str, str]], bytes], report: Report, memory: dict[str, Any]) -> None:
        """One file holds weights, optimiser and progress, so a kill cannot leave them out of step."""
        record = {"format": FORMAT, "report": asdict(report), "memory": memory}
        with self._replacing() as scratch:
            (scratch / self.checkpoint_path.name).write_bytes(pack({"thinktree": json.dumps(record)}))
            if report.best:
                (scratch / "README.md").write_text(card(report), encoding="utf-8", errors="replace")

    @contextlib.contextmanager
    def _replacing(self) -> Iterator[Path]:
        """A scratch folder whose files, once whole, replace the folder's."""
        with self._writing():
            self.path.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=self.path) as scratch:
                yield Path(scratch)
                for path in sorted(Path(scratch).iterdir()):
                    path.replace(self.path / path.name)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"Cannot write {self.path}: {error.strerror}. Make room, or choose another --out."
            ) from None
