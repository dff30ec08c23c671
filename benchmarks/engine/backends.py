"""Each function plays the same waves through one back end, from a cold cache, and leaves loading off the clock."""

import asyncio
import contextlib
import json
import math
import os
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

from thinktree.models.local import LocalModel, attention, hardware, int8
from thinktree.models.local.tokenizer import ChatTokenizer

ROWS = 16  # of one transformers batch: past it a CPU gains nothing, and the 1.7B's cache outgrows 16 GB

# On one thread, processor time is the time that an idle machine would take, and other programs barely change it.
ALONE = torch.get_num_threads() == 1
clock = time.process_time if ALONE else time.perf_counter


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
    wall, own, everyone = (end - start for start, end in zip(before, read(), strict=True))
    result |= {
        "seconds": own if ALONE else wall,
        "wall": wall,
        "disturbance": max(0, everyone - own) / wall / os.cpu_count(),
    }


def engine(source, waves):
    model, start = LocalModel(source), clock()
    asyncio.run(model.load())
    loading, spent, products = clock() - start, Counter(), Counter()
    model.engine.ends = ()

    def timed(function, name):
        def call(*args):
            start = clock()
            output = function(*args)
            spent[name] += clock() - start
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
        "in_model": runner.stats.model_seconds / result["wall"] * result["seconds"],
        "spent": spent,
        "products": [[rows, weights, count] for (rows, weights), count in products.items()],
    }


def plain(folder, waves, limit, *, batched):
    """`generate`, on one request at a time or on a wave in padded batches.

    Calls run, smallest first, until `limit` seconds have passed; then one in progress ends after 8 steps. The rest
    are estimated from the seconds that a prompt token took, and that a decoding step did.
    """
    codec = ChatTokenizer(transformers.AutoTokenizer.from_pretrained(folder))
    device = hardware.choose_device("auto")
    dtype = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(
        hardware.choose_precision("auto", device), torch.float32
    )
    network = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)

    def rows(request):
        prompt = torch.tensor(codec.prompt(request.messages, request.prefill))
        return [(prompt, request.max_tokens)] * (1 if request.labels else len(request.seeds))

    groups = [[row for request in wave for row in rows(request)] for wave in waves]
    if not batched:
        groups = [rows(request) for wave in waves for request in wave]
    calls = [group[start : start + ROWS] for group in groups for start in range(0, len(group), ROWS)]

    def size(call):
        return len(call) * max(len(row[0]) for row in call), max(row[1] for row in call) - 1

    def generate(call, deadline):
        """Prompt tokens, decoding steps, and the seconds of each."""

        def pad(tensors):
            return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True, padding_side="left").to(device)

        def late(tokens, logits):
            return torch.full((len(tokens),), len(marks) > 9 and clock() > deadline, device=device)

        prompts, (tokens, steps), marks = [row[0] for row in call], size(call), [clock()]
        network.generate(
            pad(prompts),
            attention_mask=pad([torch.ones_like(prompt) for prompt in prompts]),
            do_sample=True,
            temperature=0.7,
            top_k=0,
            min_new_tokens=steps + 1,
            max_new_tokens=steps + 1,
            logits_processor=[lambda tokens, logits: marks.append(clock()) or logits],
            stopping_criteria=[late],
        )
        return tokens, len(marks) - 2, marks[1] - marks[0], marks[-1] - marks[1]

    generate([(torch.arange(8), 2)], math.inf)
    with stopwatch() as result:
        deadline = clock() + limit
        done = [generate(call, deadline) for call in sorted(calls, key=size) if clock() < deadline]
    tokens, steps, reading, decoding = map(sum, zip(*done, strict=True))
    all_tokens, all_steps = map(sum, zip(*map(size, calls), strict=True))
    estimate = reading * all_tokens / tokens + decoding * all_steps / max(steps, 1)
    computed = all_tokens + sum(len(call) * size(call)[1] for call in calls)
    return result | {"seconds": estimate, "run": reading + decoding, "computed": computed, "peak": peak_bytes()}


def llama(program, weights, options, folder, waves, limit):
    """llama-server's own API, given token ids, with a request's samples as children of one prompt.

    It is sent no more requests after `limit` seconds.
    """
    codec = ChatTokenizer(transformers.AutoTokenizer.from_pretrained(folder))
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

    def spent():
        return sum(psutil.Process(server.pid).cpu_times()[:2]) if ALONE else time.perf_counter()

    def complete(request):
        left, drawn = 1 if request.labels else len(request.seeds), 0
        if spent() > deadline:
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
                deadline = spent() + (limit or math.inf)
                counts = [count for wave in waves for count in pool.map(complete, wave)]
            prompts = float(re.search(r"^llamacpp:prompt_tokens_total (\S+)", call("/metrics"), re.MULTILINE)[1])
        finally:
            server.kill()
    computed, peak = int(prompts) + sum(filter(None, counts)), peak_bytes(resource.RUSAGE_CHILDREN)
    return result | {"computed": computed, "peak": peak, "options": options, "whole": None not in counts}


def asked(folder, waves):
    """Tokens as a server would bill them."""
    codec = ChatTokenizer(transformers.AutoTokenizer.from_pretrained(folder))
    requests = [request for wave in waves for request in wave]
    return sum(len(codec.prompt(r.messages, r.prefill)) + r.max_tokens * len(r.seeds) for r in requests)
