"""The embedded engine as a `Model`."""

from __future__ import annotations

import logging
import re
import threading
from functools import cached_property
from typing import TYPE_CHECKING

from thinktree.core.errors import InputError, require, unknown
from thinktree.core.model import EMBEDDED, Capability, Model, Price, Reply, Request
from thinktree.engine.files import fingerprint
from thinktree.engine.profile import read_profile
from thinktree.engine.threads import SharedCall

if TYPE_CHECKING:
    from thinktree.engine.blueprint import Blueprint
    from thinktree.engine.engine import Engine

PRECISIONS = ("auto", "int8", "bf16", "fp16", "fp32")
THINKING_TOKENS = {"none": 0, "minimal": 128, "low": 512, "medium": 2048, "high": 8192, "xhigh": 16384}
_CAPABILITIES: frozenset[Capability] = EMBEDDED | {"tokens", "grammars", "thinks", "tools"}


def check_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d{1,3})?", name):
        raise unknown("device", name, ("auto", "cpu", "cuda", "mps"))


class LocalModel(Model):
    """A causal chat model run in this process. `source` is a Hugging Face name, a folder or a LoRA adapter's folder."""

    price = Price(0, 0)
    concurrency = 4096  # the engine queues what does not fit in a pass

    def __init__(
        self,
        source: str,
        *,
        precision: str = "auto",
        device: str = "auto",
        cache_mb: int | None = None,
        reasoning_effort: str | None = None,
    ) -> None:
        if not source.strip():
            raise InputError("Name the embedded model: local:HUB_NAME or local:FOLDER.")
        if precision not in PRECISIONS:
            raise unknown("precision", precision, PRECISIONS)
        check_device(device)
        if cache_mb is not None and cache_mb < 1:
            raise InputError(f"cache_mb must be at least 1, not {cache_mb}.")
        if (effort := reasoning_effort or "none") not in THINKING_TOKENS:
            raise unknown("reasoning effort", effort, THINKING_TOKENS)
        self.thinking_tokens = THINKING_TOKENS[effort]
        self.name = f"local:{source}"
        self.profile = read_profile(source)
        self.capabilities = _CAPABILITIES if self.profile.small else _CAPABILITIES - {"small"}
        self.source, self.precision, self.device, self.cache_mb = source, precision, device, cache_mb
        self.engine: Engine | None = None
        self._blueprint: Blueprint | None = None
        self._describing = SharedCall(self._describe)
        self._loading = SharedCall(self._load)

    @cached_property
    def identity(self) -> str:
        return f"local:{fingerprint(self.source)}:{self.precision}" + f":thinks {self.thinking_tokens}" * bool(
            self.thinking_tokens
        )

    def count(self, request: Request) -> int:
        if self._blueprint is None:
            return (
                super().count(request)
                + len((request.prefill + request.given).encode(errors="replace"))
                + len(request.after)
            )
        return self._blueprint.tokenizer.count(request, self.thinking_tokens > 0)

    async def load_tokenizer(self) -> None:
        if self._blueprint is None:
            require("local", "The embedded model", "torch", "transformers", "psutil")
            await self._describing.wait()

    async def load(self) -> None:
        await self._loaded()

    async def complete(self, request: Request) -> Reply:
        return await (await self._loaded()).complete(request, self.thinking_tokens)

    async def _loaded(self) -> Engine:
        if self.engine is None:
            await self.load_tokenizer()
            await self._loading.wait()
        assert self.engine is not None
        return self.engine

    def _describe(self, stop: threading.Event) -> None:
        from thinktree.engine.blueprint import describe

        if self._blueprint is None:
            plan = describe(self.source, self.precision, self.device, self.cache_mb, stop)
            self.context, self._blueprint = plan.context, plan
            if self.thinking_tokens and not plan.tokenizer.can_think:
                logging.getLogger("thinktree").warning(
                    "%s has no switch for thinking, so it does not think.", self.name
                )

    def _load(self, stop: threading.Event) -> None:
        from thinktree.engine.loading import load

        if self.engine is None and self._blueprint:
            engine = load(self._blueprint, stop)
            self.context, self.engine = engine.context, engine
