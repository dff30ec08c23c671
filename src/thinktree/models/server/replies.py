"""Read a chat completion, trusting nothing about its shape."""

import math
from typing import Any

from thinktree.core.model import Reply, Sample
from thinktree.core.text import well_formed
from thinktree.models.server.access import Access
from thinktree.models.server.faults import GARBLED, Refusal, Troubled
from thinktree.models.server.logprobs import label_logprobs

CHARACTERS_A_TOKEN = 64  # far above any real text: past it, the server has ignored the output limit
_BYTES_A_TOKEN = 3  # for estimates; prose takes about 4, and arithmetic fewer


def read_samples(payload: Any, n: int, limit: int, labels: tuple[str, ...], access: Access) -> tuple[Sample, ...]:
    whole = payload[0] if isinstance(payload, list) and payload else payload
    if not isinstance(whole, dict):
        raise Troubled(GARBLED, "it is not a JSON object")
    listed = whole.get("choices")
    choices = [choice for choice in listed if isinstance(choice, dict)] if isinstance(listed, list) else []
    good = [choice for choice in choices if isinstance(choice.get("message"), dict) and not choice.get("error")]
    if good:
        return tuple(_sample(choice, limit, labels, access) for choice in good[:n])
    if failed := next((part for part in (whole, *choices) if part.get("error")), None):
        raise Refusal(200, failed, {}, access)
    if choices and all(choice.get("finish_reason") in ("content_filter", "length") for choice in choices):
        return tuple(Sample("", choice["finish_reason"] == "length") for choice in choices[:n])
    raise Troubled(GARBLED, "it has no choices")


def _sample(choice: dict[str, Any], limit: int, labels: tuple[str, ...], access: Access) -> Sample:
    if choice.get("finish_reason") == "content_filter":
        return Sample("")
    message = choice["message"]
    text = _text(message.get("content"))
    if reasoning := _text(message.get("reasoning_content") or message.get("reasoning")):
        text = f"<think>{reasoning}</think>{text}"
    text = access.scrub_reply(text)
    room = CHARACTERS_A_TOKEN * limit + 1024
    cut = choice.get("finish_reason") in ("length", "max_tokens", "model_length") or len(text) > room
    text = well_formed(text[:room])
    return Sample(text, cut, label_logprobs(text, cut, choice.get("logprobs"), labels) if labels else None)


def _text(content: Any) -> str:
    if isinstance(content, list):  # of typed parts
        return "".join(part["text"] for part in content if isinstance(part, dict) and isinstance(part.get("text"), str))
    return content if isinstance(content, str) else ""


def reported(payload: Any) -> tuple[int | None, int | None]:
    """The prompt and completion tokens that the server counted, where they make sense."""
    usage = payload.get("usage") if isinstance(payload, dict) else None
    counts = (
        usage.get(f"{name}_tokens") if isinstance(usage, dict) else None for name in ("prompt", "completion", "total")
    )
    prompt, completion, total = (count if type(count) is int and count >= 0 else None for count in counts)
    if prompt and total and total - prompt > (completion or 0):  # Gemini counts its reasoning in the total alone
        completion = total - prompt
    return prompt or None, completion


def bill(payload: Any, samples: tuple[Sample, ...], prompt_bound: int, n: int, limit: int) -> Reply:
    """The reply with its cost: the server's count, else an estimate, and never more than was reserved."""
    prompt, completion = counted = reported(payload)
    if prompt is None:
        prompt = math.ceil(prompt_bound / _BYTES_A_TOKEN)
    if completion is None or (not completion and any(sample.text for sample in samples)):
        completion = sum(_estimate(sample, limit) for sample in samples)
    elif _counts_one_choice(payload, completion):
        completion += sum(_estimate(sample, limit) for sample in samples[1:])
    tokens = min(prompt, prompt_bound), min(completion, n * limit)
    return Reply(samples, *tokens, estimated=tokens != counted)


def _estimate(sample: Sample, limit: int) -> int:
    return limit if sample.cut else min(math.ceil(len(sample.text.encode()) / _BYTES_A_TOKEN), limit)


def _counts_one_choice(payload: Any, completion: int) -> bool:
    """llama.cpp reports the usage and timings of its first slot, however many choices it wrote."""
    timings = payload.get("timings")
    return isinstance(timings, dict) and timings.get("predicted_n") == completion
