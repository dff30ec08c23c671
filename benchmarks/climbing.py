"""`improve` under a score, beside a greedy chain, independent samples, GEPA and OpenEvolve.

    python -m venv PEERS && PEERS/bin/pip install gepa==0.1.4 openevolve==0.4.1
    python benchmarks/climbing.py --data FOLDER --peers PEERS/bin/python
    python benchmarks/climbing.py          # only print the table of what has been measured

Each job, arm and seed is a line of benchmarks/outcomes/climbing.csv. Stop it at any time: the same command goes on with
the lines that are missing. Every arm may ask the same model for the same number of candidates, and gets the same goal,
scores and feedback. None sees the held-out examples. Requests that score a prompt are not limited.
The column `scorings` counts them, without those that another line of the same sitting has bought.
Several lines run at once, since a model writes ten replies together far sooner than in turn.
"""

import argparse
import asyncio
import contextlib
import copy
import csv
import itertools
import json
import secrets
import subprocess
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.server import BaseHTTPRequestHandler, HTTPServer
from operator import itemgetter
from pathlib import Path
from statistics import fmean

from climbing_jobs import JOBS, Broken, outcome
from questions import MODEL, OUTCOMES

from thinktree import Budget, Expansion, Model, Request, Search
from thinktree.config.models import make_model
from thinktree.config.settings import ModelOptions
from thinktree.core.text import without_thinking
from thinktree.improving.api import write_back
from thinktree.runner.job import Job
from thinktree.solving.api import run_job

KEY = ("model", "budget", "job", "arm", "seed")
COLUMNS = (*KEY, "start", "held_out", "tuned", "characters", "requests", "read", "written", "scorings")
PEERS = ("gepa", "openevolve")
REPLY_TOKENS, LABEL_TOKENS = 1024, 12  # of a peer's reply, and of one that labels a message


class Greedy(Search):
    """Each request edits the best candidate so far."""

    async def search(self, run):
        best = run.root
        while not run.done:
            (children,) = await run.grow([Expansion([best])])
            best = max([best, *(child for child in children if child.metric is not None)], key=lambda n: n.metric)


class Independent(Search):
    """Each request edits the start, and is told of no other."""

    async def search(self, run):
        prompt = run.task.attempt_prompt(run.root)
        while not run.done:
            await run.attempt([run.root], prompt=prompt)


OURS = {"default": {}, "greedy": {"method": Greedy()}, "independent": {"method": Independent()}}


class Metered(Model):
    """The one model behind every arm and every score. It lives on an event loop of its own, and counts its use."""

    def __init__(self, model):
        self._model, self._loop = model, asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._start(model.load()).result()
        for name in ("name", "context", "max_samples", "thinking_tokens", "profile", "capabilities", "count"):
            setattr(self, name, getattr(model, name))
        self.used = Counter()

    def afresh(self):
        """The same model, with a count of its own."""
        other = copy.copy(self)
        other.used = Counter()
        return other

    def _start(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop)

    async def complete(self, request):
        reply = await asyncio.wrap_future(self._start(self._model.complete(request)))
        self.used.update(requests=1, read=reply.prompt_tokens, written=reply.completion_tokens)
        return reply

    def label(self, prompt, messages):
        replies = []
        for message in messages:
            turns = {"role": "system", "content": prompt}, {"role": "user", "content": message}
            request = Request(turns, LABEL_TOKENS + self.thinking_tokens, temperature=0)
            replies.append(self._start(self._model.complete(request)))
        self.used.update(scorings=len(messages))
        return [without_thinking(reply.result().samples[0].text).strip() for reply in replies]


def scored(job, text, names):
    """A broken candidate gets 0 on each example."""
    try:
        return job.score(text, names)
    except Broken as error:
        return [outcome(name, 0, str(error)) for name in names]


def mean(outcomes):
    return fmean(each["score"] for each in outcomes)


def run_ours(arm, job, model, seed, requests, project):
    def score(folder):
        try:
            outcomes = job.score((folder / job.file).read_text(), job.tuning)
        except Broken as error:
            return None, str(error)
        return mean(outcomes), outcomes

    options = {"task": "edit", "maximize": score, "model": model, "seed": seed, "budget": Budget(requests=requests)}
    options |= {"patience": 10**5, "check_seconds": 3600, **OURS[arm]}
    (project / job.file).write_text(job.start)
    search = Job.alone(f"{project}/\n{job.file}\n\n{job.goal}", options, False, None)
    write_back(search, run_job(search))
    return (project / job.file).read_text()


@contextlib.contextmanager
def serving(job, model, seed, requests):
    """The address at which a peer finds its job, its scores and the model."""
    token = secrets.token_hex(16)

    def describe(body):
        facts = {"file": job.file, "start": job.start, "goal": job.goal, "names": job.tuning, "seed": seed}
        # Where an example is right or wrong, GEPA need not spend a request on three that are all right.
        gepa = {"skip_perfect_score": True, "perfect_score": 1} if job.file.endswith(".txt") else {}
        return facts | {"requests": requests, "left": requests - model.used["requests"], "gepa": gepa}

    def chat(body):
        if model.used["requests"] >= requests:
            return None
        messages = tuple({"role": each["role"], "content": each["content"]} for each in body["messages"])
        own_seed = seed * 10**6 + model.used["requests"]
        request = Request(messages, REPLY_TOKENS + model.thinking_tokens, (own_seed,), body.get("temperature", 0.7))
        text = without_thinking(asyncio.run(model.complete(request)).samples[0].text)
        return {"choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text}}]}

    def score(body):
        return scored(job, body["text"], body["names"]) if set(body["names"]) <= set(job.tuning) else None

    routes = {f"/{token}/job": describe, f"/{token}/chat/completions": chat, f"/{token}/score": score}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            route = routes.get(self.path)
            found = route and route(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(403 if found is None else 200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(found).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/{token}"
        finally:
            server.shutdown()


def run_peer(arm, job, model, seed, requests, python, project):
    with serving(job, model, seed, requests) as url:
        # It gets none of our variables, and so no key. Any address that it might fall back on is ours.
        variables = {"CLIMBING_URL": url, "OPENAI_BASE_URL": url, "OPENAI_API_BASE": url, "HOME": str(project)}
        variables |= {"DO_NOT_TRACK": "1", "WANDB_MODE": "disabled", "PYTHONDONTWRITEBYTECODE": "1"}
        command = [python, Path(__file__).with_name("climbing_peers.py"), arm]
        ended = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True, check=False)
    # A peer may swallow the errors of its requests. It would then lose for a fault of this script's.
    if ended.returncode or not model.used["requests"]:
        raise SystemExit(f"{arm} failed:\n{ended.stdout[-2000:]}{ended.stderr[-2000:]}")
    return (project / "best").read_text()


def measure(job, arm, seed, model, requests, python):
    """The figures of one line."""
    job = copy.copy(job)
    job.model = model = model.afresh()
    with tempfile.TemporaryDirectory() as folder:
        if arm in PEERS:
            text = run_peer(arm, job, model, seed, requests, python, Path(folder))
        else:
            text = run_ours(arm, job, model, seed, requests, Path(folder))
    costs = {name: model.used[name] for name in ("requests", "read", "written", "scorings")}
    scores = {"held_out": mean(scored(job, text, job.held_out)), "tuned": mean(scored(job, text, job.tuning))}
    return {name: f"{value:.5g}" for name, value in scores.items()} | costs | {"characters": len(text)}


def read(file):
    return list(csv.DictReader(file.read_text().splitlines())) if file.exists() else []


def complete(file, model, arguments):
    """Add the lines that the file lacks, the first seeds first."""
    done, requests = {tuple(line[name] for name in KEY) for line in read(file)}, arguments.requests
    lines = itertools.product(range(arguments.seeds), arguments.jobs, arguments.arms)
    keys = [(model.name, str(requests), name, arm, str(seed)) for seed, name, arm in lines]
    keys = [key for key in keys if key not in done]
    if not keys:
        return
    model = Metered(model)
    jobs = {name: JOBS[name](arguments.data, model) for name in {key[2] for key in keys}}
    for job in jobs.values():  # or each line would buy these at the same time
        job.score(job.start, job.tuning)
    starts = {name: f"{mean(job.score(job.start, job.held_out)):.5g}" for name, job in jobs.items()}
    writing = threading.Lock()

    def add_line(key):
        *_, name, arm, seed = key
        figures = measure(jobs[name], arm, int(seed), model, requests, arguments.peers)
        with writing:
            append(file, dict(zip(KEY, key, strict=True)) | {"start": starts[name]} | figures)

    pool = ThreadPoolExecutor(arguments.parallel)
    try:
        for finished in as_completed([pool.submit(add_line, key) for key in keys]):
            finished.result()
    finally:  # lines under way are still finished and written
        pool.shutdown(wait=False, cancel_futures=True)


def append(file, line):
    with file.open("a", newline="") as out:
        writer = csv.DictWriter(out, COLUMNS, lineterminator="\n")
        if not out.tell():
            writer.writeheader()
        writer.writerow(line)
    print(*line.values(), flush=True)


def report(file):
    """Each seed's held-out score, in a column for each model, job and budget."""
    lines = sorted(read(file), key=itemgetter(*KEY))
    column_of = itemgetter("model", "job", "budget")
    starts = {column_of(line): float(line["start"]) for line in lines}
    columns = sorted(starts)

    def row(*cells):
        print("|", " | ".join(cells), "|")

    row("Arm", *(f"{model}, {job}, {budget} requests" for model, job, budget in columns), "Tokens written a request")
    row(*["---"] * (len(columns) + 2))
    row("The start", *(f"{starts[column]:.2g}" for column in columns), "")
    for arm in (*OURS, *PEERS):
        if own := [line for line in lines if line["arm"] == arm]:
            scores = [[float(line["held_out"]) for line in own if column_of(line) == column] for column in columns]
            written = sum(int(line["written"]) for line in own) / sum(int(line["requests"]) for line in own)
            row(arm, *(", ".join(f"{score:.3g}" for score in seeds) for seeds in scores), f"{written:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, help="a folder with banking77_train.csv and banking77_test.csv")
    parser.add_argument("--peers", type=lambda path: Path(path).absolute(), help="a Python with gepa and openevolve")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=[*JOBS])
    parser.add_argument("--arms", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--requests", type=int, default=8, help="for candidates, in each line")
    parser.add_argument("--parallel", type=int, default=10, help="lines at a time")
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--base-url", help="of the model's server, if it has one")
    parser.add_argument("--outcomes", type=Path, default=OUTCOMES)
    arguments = parser.parse_args()
    file = (arguments.outcomes / "climbing.csv").resolve()
    if arguments.data:
        if set(arguments.arms) & set(PEERS) and not arguments.peers:
            parser.error("Give --peers, or leave gepa and openevolve out of --arms.")
        urls = [arguments.base_url] if arguments.base_url else None
        complete(file, make_model(ModelOptions(model=arguments.model, base_url=urls)), arguments)
    report(file)


if __name__ == "__main__":
    main()
