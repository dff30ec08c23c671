"""What the machine can do at most, what int8 costs in accuracy, and whether memory stays flat."""

import asyncio
import inspect
import json
import random
import textwrap
import time
from pydoc_data.topics import topics

import psutil
import torch
import transformers
from support.engine import engine_logits, plain_logits

import thinktree
from thinktree.models.local import LocalModel, int8


def fastest(work, repeats=12):
    def once():
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


@torch.inference_mode()
def limits():
    """The best rate seen over a few shapes: operations a second, and bytes read a second."""
    layer, block = torch.nn.Linear(2048, 4096, bias=False), torch.ones(1 << 28)
    inputs = [torch.rand(rows, 2048) for rows in (24, 96, 384)]
    kernels = {"fp32": layer}
    if int8.available():
        weight = int8.Int8Linear([layer]).packed
        kernels["int8"] = lambda x: int8.multiply(x, weight)
    rates = {
        name: max(2 * len(x) * layer.weight.numel() / fastest(lambda x=x, kernel=kernel: kernel(x)) for x in inputs)
        for name, kernel in kernels.items()
    }
    return rates | {"memory": block.nbytes / fastest(block.sum)}


def accuracy(source, folder, searches):
    """The default precision against plain transformers in fp32. Nothing is calibrated, so all text is held out."""
    model = LocalModel(source)
    asyncio.run(model.load())
    codec, steps = model.engine.tokenizer, []
    for entry in (entry for wave in json.loads(searches.read_text())["waves"] for entry in wave):
        steps += [entry["request"]["prefill"] + text for text in entry["texts"]]
    opening = codec.prompt(entry["request"]["messages"])[-80:]
    steps = sorted(set(steps), key=lambda text: (-len(text), text))[:4]
    texts = {  # each with the number of first tokens that are not scored
        "prose": [(codec.piece(topics[name])[:384], 0) for name in ("objects", "execmodel")],
        "code": [(codec.piece(inspect.getsource(textwrap))[1500:1884], 0)],
        "searches": [((*opening, *codec.piece(text)[:160]), len(opening) - 1) for text in steps],
    }
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    result = {}
    for kind, samples in texts.items():
        exact = torch.cat([plain_logits(network, list(tokens))[skip:] for tokens, skip in samples]).log_softmax(-1)
        ours = torch.cat([engine_logits(model, tokens)[0][skip:] for tokens, skip in samples]).log_softmax(-1)
        result[kind] = {
            "tokens": len(exact),
            "kl": float((exact.exp() * (exact - ours)).sum(-1).mean()),
            "same": float((exact.argmax(-1) == ours.argmax(-1)).float().mean()),
        }
    return result


def soak(source, searches=200):
    """Resident memory after each of many small searches, all different, with a cache that the first few fill."""
    model, rng, sizes = LocalModel(source, cache_mb=32), random.Random(0), []
    for seed in range(searches):
        numbers = rng.sample(range(2, 99), 3)
        problem = "A shop has {} pens, buys {} and sells {}. How many are left?".format(*numbers)
        thinktree.solve(problem, model=model, seed=seed, store=False, depth=2, step_tokens=4, answer_tokens=4)
        sizes.append(psutil.Process().memory_info().rss)
    return {"sizes": sizes, "evicted": model.engine.runner.stats.evicted}
