"""Every option of a training, under one name for Python and the command line. None means not set."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from thinktree.core.errors import InputError, unknown
from thinktree.core.options import checked_options, option, options_of
from thinktree.models.local import check_device

SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    data: str | None = option("Rows of problem, steps and label; or, for another source, problems and targets.")
    rows: str | None = option("Only these rows of --data, from 1, as in 1-900,1001-1362.")
    problem_column: str | None = option("The problem's column, if it has another name.")
    encoding: str | None = option("The file's encoding, such as cp1251, if the guess is wrong.")
    runs: str | None = option("Learn from graded runs: a store, or the --out of a bench.")
    rollouts: int | None = option("Learn from this many fresh solutions of each problem.", 1, 10**4)
    rollout_model: str | None = option("The model that writes them (the base model).")
    base_url: list[str] | None = option("Its server's address.")
    ray: str | None = option("Spread the roll-outs over a Ray cluster: its HOST:PORT, or auto.")
    practice: int | None = option("Problems that the task makes up for its oracle (80 a minute).", 0, 10**5)
    hold_out: str | None = option("Test problems. Neither they nor the states one move from them are used.")
    hold_out_rows: str | None = option("Only these rows of --hold-out (or, without it, of --data).")
    store: str | None = option("The store's file, or 'off'. (THINKTREE_STORE)")


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    model: str | None = option(f"The base model: a Hugging Face name or a folder ({SMALL_MODEL}).")
    minutes: float | None = option("Time limit of training and validation (10).", 0.001, 10**6)
    epochs: float | None = option("Stop sooner, after this many passes over the good states.", 0.001)
    preset: str | None = option("mctot: that report's recipe for a judge.")
    rank: int | None = option("Of the LoRA adapters.", 1, 1024)
    alpha: int | None = option("Of the LoRA adapters.", 1, 10**4)
    dropout: float | None = option("Of the LoRA adapters. A judge needs some to give an uncertainty.", 0, 0.9)
    rate: float | None = option("The highest learning rate.", 1e-9, 1)
    batch_tokens: int | None = option("Tokens of one training step.", 16, 10**6)
    layers: int | None = option("Judge: use only the model's first layers, which is that much faster.", 1)
    prefer: bool | None = option("Proposer: also prefer each good step to a failed sibling.")
    four_bit: bool | None = option("Load the base model in 4 bits (CUDA, with bitsandbytes).")
    device: str | None = option("auto, cpu, cuda or mps.")
    seed: int | None = option("Of the split, the batches and the first weights (0).", -math.inf)


_USUAL = {"model": SMALL_MODEL, "minutes": 10.0, "rank": 16, "alpha": 32, "dropout": 0.05, "rate": 3e-4}
_USUAL |= {"epochs": 10.0, "batch_tokens": 768, "device": "auto", "seed": 0}
# A judge of a few tokens learns its task from scratch, so it gains more from many steps than from many layers.
_SHORT = {"layers": 2, "rank": 64, "alpha": 64, "rate": 1e-3, "batch_tokens": 256, "epochs": None}
PRESETS = {
    "mctot": {"model": "mistralai/Mistral-7B-v0.1", "rank": 64, "alpha": 16, "dropout": 0.1, "rate": 1e-4}
    | {"epochs": 5.0, "minutes": 600.0}
}


@dataclass(frozen=True, kw_only=True)
class Options(LabelOptions, FitOptions):
    @classmethod
    def of(cls, kind: str, options: dict[str, Any]) -> Self:
        checked = checked_options(options_of(Options), options)
        for name in ("prefer",) if kind == "judge" else ("layers", "preset"):
            if name in checked:
                raise InputError(f"--{name} does not apply to a {kind}. Leave it out.")
        if checked.get("preset", "mctot") not in PRESETS:
            raise unknown("preset", checked["preset"], PRESETS)
        check_device(checked.get("device", "auto"))
        return cls(**checked)

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def completed(self, judge: bool, short: bool) -> Self:
        """With defaults filled in. `short`: the task has its own wordings for a judge to read."""
        usual: dict[str, Any] = dict(_USUAL)
        if self.preset:
            usual |= PRESETS[self.preset]
        elif judge and short:
            usual |= _SHORT
        elif judge:
            usual["epochs"] = None  # validation picks a judge's best weights
        return replace(self, **usual | self.given)
