"""What a trained folder holds beside its peft adapter: our own stored format."""

import json
import math
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any, Self

from thinktree.core.errors import InputError
from thinktree.engine.files import read_json

MANIFEST = "thinktree.json"
FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Manifest:
    kind: str  # judge or proposer
    task: str
    written: str = "steps"  # how a state becomes text: its problem and `steps`, or the task's own `wordings`
    slope: float = 1.0  # a judge's value is sigmoid(slope * reward + offset)
    offset: float = 0.0
    four_bit: bool = False
    measures: dict[str, Any] = field(default_factory=dict)  # on validation

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self), indent=2) + "\n"

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = read_json(folder / MANIFEST)
        if isinstance(version := record.get("format"), int) and version > FORMAT:
            raise InputError(
                f"{folder} was written by a newer thinktree (format {version}; this one reads up to {FORMAT}). "
                "Upgrade thinktree."
            )
        try:
            manifest = cls(**{each.name: record[each.name] for each in fields(cls)})
            if math.isfinite(manifest.slope + manifest.offset) and manifest.written in ("steps", "wordings"):
                return manifest
        except (KeyError, TypeError, OverflowError):
            pass
        raise InputError(f"{folder / MANIFEST} is damaged. Copy the folder again, or train it again.")
