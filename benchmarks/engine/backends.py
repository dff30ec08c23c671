"""Each function plays the same waves through one back end, from a cold cache, and leaves loading off the clock."""

import asyncio
import contextlib
import json
import math
import os
import random
import re
import resource
import socket
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import psutil
import torch
import transformers

from thinktree.models.local import LocalModel, attention, int8, machine
from thinktree.models.local.codec import Codec

ROWS = 16  # of one transformers batch: past it a CPU gains nothing, and the 1.7B's cache outgrows 16 GB


def peak_bytes(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


@contextlib.contextmanager
def stopwatch(*others):
    """Also measures the share of the machine that unrelated processes took meanwhile."""

    def read():
        times = psutil.cpu_times()
        own = sum(sum(process.cpu_times()[:2]) for process in (psutil.Process(), *others))
        return time.perf_counter(), own, times.user + times.nice + times.system

    result, before = {"threads": torch.get_num_threads()}, read()
    yield result
    seconds, own, everyone = (end - start for start, end in zip(before, read(), strict=True))
    result |= {"seconds": seconds, "cpu_seconds": own, "disturbance": max(0, everyone - own) / seconds / os.cpu_count()}


def engine(source, waves):
    model, start = LocalModel(source), time.perf_counter()
    asyncio.run(model.load())
    loading, spent, products = time.perf_counter() - start, Counter(), Counter()
    model.engine.ends = ()

    def timed(function, name):
        def call(*args):
            start = time.perf_counter()
            output = function(*args)
            spent[name] += time.perf_counter() - start
            if name == "linear":
                products[args[0].numel() // args[0].shape[-1], args[0].shape[-1] * output.shape[-1]] += 1
            return output

        return call

    int8.multiply = timed(int8.multiply, "linear")
    attention.TreePass.attend = timed(attention.TreePass.attend, "attention")

    async def play():
        for wave in waves:
            await asyncio.gather(*map(model.complete, wave))

    with stopwatch() as result:
        asyncio.run(play())
    runner = model.engine.runner
    return result | {
        "computed": runner.stats.tokens,
        "distinct": len(runner.trie),
        "evicted": runner.stats.evicted,
        "peak": peak_bytes(),
        "precision": model.engine.precision,
        "loading": loading,
        "in_model": runner.stats.model_seconds,
        "spent": spent,
        "products": [[rows, weights, count] for (rows, weights), count in products.items()],
    }


def plain(folder, waves, limit, *, batched):
    """`generate`, on one request at a time or on a wave in padded batches.

    Calls run in a shuffled order until `limit` seconds have passed. The rest are estimated from the measured seconds
    for each prompt token and for each decoding step.
    """
    codec = Codec(transformers.AutoTokenizer.from_pretrained(folder))
    device = machine.choose_device("auto")
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(machine.choose_precision("auto", device), torch.float32)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)

    def rows(request):
        prompt = torch.tensor(codec.prompt(request.messages, request.prefill))
        return [(prompt, request.max_tokens)] * (1 if request.labels else len(request.seeds))

    groups = [[row for request in wave for row in rows(request)] for wave in waves]
    if not batched:
        groups = [rows(request) for wave in waves for request in wave]
    calls = [group[start : start + ROWS] for group in groups for start in range(0, len(group), ROWS)]
    random.Random(0).shuffle(calls)
    sizes = [(len(call) * max(len(row[0]) for row in call), max(row[1] for row in call) - 1) for call in calls]

    def generate(call):
        def pad(tensors):
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side="left").to(device)

        prompts, steps, marks = [row[0] for row in call], max(row[1] for row in call), [time.perf_counter()]
        network.generate(
            pad(prompts),
            attention_mask=pad([torch.ones_like(prompt) for prompt in prompts]),
            do_sample=True,
            temperature=0.7,
            top_k=0,
            min_new_tokens=steps,
            max_new_tokens=steps,
            logits_processor=[lambda tokens, logits: marks.append(time.perf_counter()) or logits],
        )
        return marks[1] - marks[0], time.perf_counter() - marks[1]

    generate([(torch.arange(8), 2)])
    times = []
    with stopwatch() as result:
        while len(times) < len(calls) and sum(map(sum, times)) < limit:
            times.append(generate(calls[len(times)]))
    estimate = 0
    for part in (0, 1):
        whole, done = (sum(size[part] for size in some) for some in (sizes, sizes[: len(times)]))
        estimate += sum(each[part] for each in times) * (whole / done if done else 1)
    computed = sum(prompts + len(call) * steps for call, (prompts, steps) in zip(calls, sizes, strict=True))
    return result | {"seconds": estimate, "run": result["seconds"], "computed": computed, "peak": peak_bytes()}


def llama(program, weights, options, folder, waves, limit):
    """llama-server's own API, given token ids, with a request's samples as children of one prompt.

    It is sent no more requests after `limit` seconds.
    """
    codec = Codec(transformers.AutoTokenizer.from_pretrained(folder))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    slots = int(options[options.index("--parallel") + 1])

    def call(path, body=None):
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body and json.dumps(body).encode())
        request.add_header("Content-Type", "application/json")
        with opener.open(request, timeout=3600) as response:
            return response.read().decode()

    def complete(request):
        left, drawn = 1 if request.labels else len(request.seeds), 0
        if time.perf_counter() > deadline:
            return None
        while left:
            count = min(left, slots)
            body = {"prompt": codec.prompt(request.messages, request.prefill), "n_cmpl": count, "cache_prompt": True}
            body |= {"n_predict": request.max_tokens, "ignore_eos": True, "temperature": request.temperature}
            replies = json.loads(call("/completion", body | {"n_probs": 20 if request.labels else 0}))
            drawn += sum(reply["tokens_predicted"] - 1 for reply in (replies if count > 1 else [replies]))
            left -= count
        return drawn

    command = [program, "--model", str(weights), "--host", "127.0.0.1", "--port", str(port), "--metrics", *options]
    command += ["--threads", str(torch.get_num_threads())]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while True:
                with contextlib.suppress(OSError):
                    call("/health")
                    break
                if server.poll() is not None:
                    raise SystemExit(f"llama-server did not start: {' '.join(command)}")
                time.sleep(0.2)
            with ThreadPoolExecutor(2 * slots) as pool, stopwatch(psutil.Process(server.pid)) as result:
                deadline = time.perf_counter() + (limit or math.inf)
                counts = [count for wave in waves for count in pool.map(complete, wave)]
            prompts = float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", call("/metrics"), re.MULTILINE)[1])
        finally:
            server.kill()
    computed, peak = int(prompts) + sum(filter(None, counts)), peak_bytes(resource.RUSAGE_CHILDREN)
    return result | {"computed": computed, "peak": peak, "options": options, "whole": None not in counts}


def asked(folder, waves):
    """Tokens as a server would bill them."""
    codec = Codec(transformers.AutoTokenizer.from_pretrained(folder))
    requests = [request for wave in waves for request in wave]
    return sum(len(codec.prompt(r.messages, r.prefill)) + r.max_tokens * len(r.seeds) for r in requests)
