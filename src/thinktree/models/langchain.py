"""A LangChain chat model as a model."""

import functools
from typing import Any

from thinktree.core.errors import ModelError, TransientError
from thinktree.core.model import Model, Price, Reply, Request, Sample
from thinktree.core.profiles import profile_of

_LIMITS = ("max_tokens", "max_output_tokens", "num_predict", "max_new_tokens")
_CUT = {"length", "max_tokens"}


class LangChainModel(Model):
    """Each request goes to a copy that has our output limit and temperature, and no retries of its own."""

    max_samples = 1

    def __init__(self, chat: Any, price: Price | None = None, concurrency: int | None = None) -> None:
        self._chat, self.price, self.concurrency = chat, price, concurrency or 8
        self.name = f"langchain:{getattr(chat, 'model_name', None) or getattr(chat, 'model', type(chat).__name__)}"
        self.profile = profile_of(self.name.removeprefix("langchain:"))
        self._tuned = functools.lru_cache(maxsize=32)(self._copy)

    def _copy(self, max_tokens: int, temperature: float) -> Any:
        fields = getattr(type(self._chat), "model_fields", {})
        wanted = dict.fromkeys(_LIMITS, max_tokens) | {"temperature": temperature, "max_retries": 0, "cache": False}
        if not fields:
            return self._chat
        copy = self._chat.model_copy(update={name: value for name, value in wanted.items() if name in fields})
        for name in vars(copy).keys() - fields.keys():
            if isinstance(getattr(type(copy), name, None), functools.cached_property):
                del vars(copy)[name]  # a client that was made with the old retries
        return copy

    async def complete(self, request: Request) -> Reply:
        try:
            reply = await self._tuned(request.max_tokens, request.temperature).ainvoke([*request.messages])
        except Exception as error:
            text = f"The model {self.name} raised {type(error).__name__}: {error}"
            if getattr(error, "status_code", None) in (429, 500, 502, 503, 529):
                raise TransientError(text, tries=6) from error
            raise ModelError(text) from error
        reasons = {
            str(reply.response_metadata.get(name)).lower() for name in ("finish_reason", "stop_reason", "done_reason")
        }
        sample, usage = Sample(str(reply.text), bool(reasons & _CUT)), reply.usage_metadata
        if usage:
            return Reply((sample,), usage["input_tokens"], usage["output_tokens"])
        return Reply((sample,), self.count(request) // 4, len(sample.text) // 4 + 1, estimated=True)
