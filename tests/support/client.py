"""Short ways to send a server model single requests, without a run around them."""

import asyncio

from thinktree.core.model import Request
from thinktree.models.server import ServerModel


def model_at(*servers, provider="openai", name="fake", **options):
    return ServerModel(provider, name, base_urls=[server.url for server in servers], **options)


def request(text="Hello there", max_tokens=16, n=1, **fields):
    return Request(({"role": "user", "content": text},), max_tokens, **{"seeds": tuple(range(n)), **fields})


def wave(model, requests):
    """Send requests together. Each gives its reply, or its error."""

    async def send():
        await model.load()
        try:
            return await asyncio.gather(*map(model.complete, requests), return_exceptions=True)
        finally:
            await model.close()

    return asyncio.run(send())


def ask(model, *args, **fields):
    (outcome,) = wave(model, [args[0] if args and isinstance(args[0], Request) else request(*args, **fields)])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
