"""`--judge FOLDER` and `--judge local:REWARD_MODEL`: joins the judge to its network."""

import functools
from pathlib import Path

from thinktree.config import registry
from thinktree.core.errors import InputError
from thinktree.engine.files import fingerprint, folder_of
from thinktree.judges.trained import Trained
from thinktree.models.scorer import MANIFEST, Manifest, Scorer


def judge_folder(name: str) -> Path | None:
    """The folder that a --judge names. A built-in judge comes before a folder of its name."""
    return None if name.lower() in registry.BUILT_IN["judge"] else folder_of(name.removeprefix("local:"))


def trained_judge(name: str, device: str | None = None) -> Trained | None:
    """The judge of this name, if it names a folder or a reward model."""
    folder, device = judge_folder(name), device or "auto"
    if folder is None and not name.startswith("local:"):
        if "/" in name or "\\" in name:
            raise InputError(
                f"There is no judge folder {name}. Check the path, or name a reward model as local:{name}."
            )
        return None
    source = str(folder or name.removeprefix("local:"))
    version = fingerprint(source)
    if folder is None or (folder / "config.json").is_file():
        return Trained(_scorer(source, version, device, False), name, version=version)
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{name} holds no trained judge. Make one with: thinktree train judge --out FOLDER")
    manifest = Manifest.read(folder)
    if manifest.kind != "judge":
        raise InputError(f"{name} holds a {manifest.kind}, not a judge. Give it as --model local:{source}.")
    scorer = _scorer(source, version, device, True)
    return Trained(scorer, name, manifest.task, manifest.written, manifest.slope, manifest.offset, version=version)


@functools.lru_cache(maxsize=2)  # loading takes longer than many a search
def _scorer(source: str, version: str, device: str, ours: bool) -> Scorer:
    return Scorer(source, Manifest.read(Path(source)) if ours else None, device)
