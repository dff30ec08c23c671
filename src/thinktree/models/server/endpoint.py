"""One server: what has been learned of it, and one billable attempt at it."""

import asyncio
import contextlib
import datetime
import json
import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from thinktree.core.model import Price, Reply, Request, Sample
from thinktree.models.server import bills, dialect, replies
from thinktree.models.server.access import Access
from thinktree.models.server.faults import LIMITED, Refusal, Troubled, decode, too_long
from thinktree.models.server.pacing import Gate, Rates
from thinktree.models.server.presets import Quirks

if TYPE_CHECKING:
    from thinktree.models.server.wire import OwnClient, Wire

MOST_BYTES = 64 << 20  # of any reply
_RESENDS = 16  # enough to step `n` down from 128 and drop every other field
_LEAST_REPLY = 16  # tokens worth asking for, when a prompt nearly fills the context


@dataclass(frozen=True)
class Options:
    """What a model's servers have in common."""

    model: str
    effort: str | None
    extra_body: Mapping[str, Any]
    timeout: float
    context: int | None
    rates: Rates
    listed: Price | None  # unless the user gave a price
    client: Any = None


class Endpoint:
    def __init__(self, access: Access, quirks: Quirks, gate: Gate, options: Options) -> None:
        self.access, self.quirks, self.gate, self._options = access, quirks, gate, options
        self.url = access.address.url
        self.answered = False
        self.shunned_until = 0.0  # other servers are tried first
        self._wires: dict[asyncio.AbstractEventLoop, Wire] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def wire(self) -> "Wire | OwnClient":
        from thinktree.models.server.wire import OwnClient, Wire

        if self._options.client:
            return OwnClient(self._options.client)
        loop = asyncio.get_running_loop()
        with self._lock:
            if loop not in self._wires:
                self.access.check()
                self._wires = {other: wire for other, wire in self._wires.items() if not other.is_closed()}
                self._wires[loop] = Wire(self.access)
            return self._wires[loop]

    async def close(self) -> None:
        with self._lock:
            wire = self._wires.pop(asyncio.get_running_loop(), None)
        if wire:
            await wire.close()

    async def shutdown_date(self) -> str | None:
        """The day on which the provider retires the model, if it lists one."""
        with contextlib.suppress(Exception):  # few servers have this route in this form
            listed = json.loads(await cast("Wire", self.wire()).get("/models"))["data"]
            day = next(each for each in listed if each["id"] == self._options.model)["shutdown_date"]
            return str(datetime.date.fromisoformat(day[:10]))
        return None

    def tell(self, topic: str, message: str) -> None:
        """Warn once on each topic."""
        with self._lock:
            new = topic not in self._told
            self._told.add(topic)
        if new:
            logging.getLogger("thinktree").warning("%s", message)

    async def complete(self, request: Request, prompt_bound: int) -> Reply:
        async with self.gate.place():
            try:
                reply = await self._negotiate(request, prompt_bound)
            except Troubled as failure:
                if failure.trouble is LIMITED:
                    self.gate.narrow(failure.wait)
                    self.tell("rate", f"{self.url} is limiting the rate, so fewer requests are sent at once.")
                raise
            self.gate.widen()
        self.answered = True
        return reply

    async def _negotiate(self, request: Request, prompt_bound: int) -> Reply:
        """Resend in another form for as long as refusals, which are free, say what to change."""
        refused: list[dialect.Body] = []
        body = self._write(request)
        while True:
            try:
                return await self._send(request, body, prompt_bound)
            except Refusal as refusal:
                if refusal.meaning in ("filtered", "spent"):
                    return self._nothing(refusal, body, prompt_bound)
                refused.append(body)
                lesson = refusal.meaning == "field" and dialect.learn(self.quirks, body, refusal.complaint)
                if lesson:
                    self.quirks = lesson[0]
                room = refusal.room(request.max_tokens) if refusal.meaning == "overflow" else 0
                if _LEAST_REPLY <= room < request.max_tokens:
                    request = request._replace(max_tokens=room)
                body = self._write(request)
                if refusal.meaning not in ("field", "overflow") or body in refused or len(refused) > _RESENDS:
                    raise refusal.outcome(self._options.model) from None
                if lesson:
                    self.tell(lesson[1], f"{lesson[1]}, because {self.url} said: {refusal.said}.")

    def _write(self, request: Request) -> dialect.Body:
        options = self._options
        return dialect.write(request, options.model, self.quirks, options.effort, options.extra_body)

    async def _send(self, request: Request, body: dialect.Body, prompt_bound: int) -> Reply:
        n, limit = body.get("n", 1), dialect.output_limit(body)
        booking = await self._options.rates.book(prompt_bound + n * limit)
        most_bytes = min((4 << 20) + n * limit * (8192 if "logprobs" in body else 512), MOST_BYTES)
        status, headers, data = await self.wire().post(body, self._options.timeout, most_bytes)
        payload = decode(data)
        if status != 200:
            booking.tokens = 0
            raise Refusal(status, payload, headers, self.access)
        samples = replies.read_samples(payload, n, limit, request, self.access)
        reply = bills.bill(payload, samples, prompt_bound, limit, self._options.listed)
        booking.tokens = reply.prompt_tokens + reply.completion_tokens

        texts = {sample.text for sample in samples}
        if len(samples) > 3 and request.temperature >= 0.5 and len(texts) == 1 and len(texts.pop()) > 400:
            self.tell(
                "temperature",
                f"{self.url} gave {len(samples)} equal replies, so it may ignore the temperature.",
            )
        if self.quirks.truncates and (prompt := bills.reported(payload)[0]):
            self._check_whole(request, prompt)
        if "stop" in body and any(sample.text.lstrip().startswith("<think>") for sample in samples):
            self.quirks = dialect.without(self.quirks, "stop")  # a stop would end the reasoning, and leave no reply
        return reply

    def _nothing(self, refusal: Refusal, body: dialect.Body, prompt_bound: int) -> Reply:
        """Some servers answer 400 where others send empty choices: for a filter, or a limit spent on reasoning."""
        n, spent = body.get("n", 1), refusal.meaning == "spent"
        if not spent:
            self.tell("filter", f"The content filter of {self.url} blocked a request: {refusal.said}.")
        return bills.bill({}, (Sample("", cut=spent),) * n, prompt_bound, dialect.output_limit(body))

    def _check_whole(self, request: Request, read: int) -> None:
        """Notice that the server read only part of the prompt."""
        least, context = fewest_tokens(request), self._options.context
        if read < least or (context and read >= context - 1):
            evidence = f"{self.url} read only {read} tokens of it; for Ollama, set OLLAMA_CONTEXT_LENGTH."
            raise too_long(self._options.model, f"at least {max(least, read)}", context, evidence)
        if not context and any(abs(read - 2**power) <= 2 for power in range(11, 19)):
            self.tell(
                "context",
                f"{self.url} read {read} tokens of a prompt, so it probably cut the prompt to fit its context. "
                "For Ollama, set OLLAMA_CONTEXT_LENGTH.",
            )


def fewest_tokens(request: Request) -> int:
    """A lower bound on the prompt's tokens: chat tokenizers do not join words."""
    return sum(len(message["content"].split()) for message in request.messages)
