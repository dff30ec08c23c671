"""The runs and the batch that commit 3950058 stored, and the user's folder that they ran in.

PYTHONPATH=RELEASE/src:tests python -m support.stored_runs    # writes tests/release/v2 from a checkout of the release

The files, the tools and what the model says are part of what was frozen, so do not edit them.
"""

import contextlib
import gzip
import hashlib
import json
import os
import random
import sqlite3
import tempfile
from pathlib import Path
from typing import Literal

import pydantic
from support.command import thinktree as command
from support.fake_server import FakeServer, edit, refuse, tokens

import thinktree

FROZEN = Path(__file__).parents[1] / "release" / "v2"
HOME = "/USERS-FOLDER"  # stands for the folder that the runs were made in
SAVED_AT = 1_700_000_000  # the time of each of the user's files

TOOL = '''
def population(city: str) -> int:
    """The people who live in a city."""
    Path(__file__).with_name("called.log").touch()
    return {"Oslo": 717_000, "Cork": 224_000}[city]
'''
CHECK = """from prices import total

wrong = [prices for prices in ([], [2], [2, 3]) if total(prices) != sum(prices)]
for prices in wrong:
    print(f"total({prices}) gave {total(prices)}")
raise SystemExit(1 if wrong else 0)
"""
ACCURACY = """import sys
from pathlib import Path

words = Path("words.txt").read_text().split()
print(sum(word in words for word in sys.argv[1:]) / len(sys.argv[1:]))
"""
TICKETS = ["I was charged twice", "It crashes", "Where is my invoice?", "Café menu is blank", "Refund me", "It is slow"]
TICKET_SCHEMA = {
    "type": "object",
    "properties": {"team": {"enum": ["billing", "bugs"]}, "urgent": {"type": "boolean"}},
    "required": ["team", "urgent"],
}
FILES = {
    "cities.py": f"from pathlib import Path\n\n__all__ = ['population']\n\n{TOOL}",
    "cities_server.py": (
        "from pathlib import Path\n\nfrom mcp.server import MCPServer\nfrom mcp.types import ToolAnnotations\n\n"
        f"server = MCPServer('cities')\n\n@server.tool(annotations=ToolAnnotations(read_only_hint=True)){TOOL}\n"
        "server.run()\n"
    ),
    "ticket.json": json.dumps(TICKET_SCHEMA),
    "tickets.csv": "id,body\n" + "".join(f"{number},{body}\n" for number, body in enumerate(TICKETS, 1)),
    "shop/prices.py": 'def total(prices):\n    """The sum of the prices."""\n    return sum(prices[1:])\n',
    "shop/check.py": CHECK,
    "routing/words.txt": "invoice\n",
    "routing/accuracy.py": ACCURACY,
}

WRONG_TOTALS = ["sum(prices[:1])", "len(prices)", "sum(prices) + 1", "max(prices, default=0)", "sum(prices[:-1])"]
WORDS = ["invoice", "refund", "charge", "paid"]


class Ticket(pydantic.BaseModel):
    team: Literal["billing", "bugs"]
    urgent: bool


def population(city: str) -> int:
    """The people who live in a city."""
    Path("called.log").touch()
    return {"Oslo": 717_000, "Cork": 224_000}[city]


APPLES = "Ann has 7 apples and eats 2, then 1 more. How many apples are left?"
CITIES = "How many more people live in Oslo than in Cork?"
CHARGED = "Which team? I was charged twice."
GAME = ["4 9 10 13", "--task", "game24"]
FIX = ["improve", "prices.py", "--check", "python check.py"]
SCORE = ["improve", "words.txt", "--maximize", "python accuracy.py invoice refund charge paid", "--patience", 4]

# By name: the folder to run in, and the command.
COMMANDS = {
    "ab-mcts": (".", ["solve", *GAME, "--method", "ab-mcts", "--steps", 6, "--proposers", "sample,list"]),
    "ab-mcts, scored": (".", ["solve", APPLES, "--maximize", "wc -c", "--patience", 3]),
    "aggregate": (".", ["solve", APPLES, "--method", "aggregate", "--width", 4, "--parents", 2]),
    "cross-check": (".", ["solve", APPLES]),
    "particles": (".", ["solve", *GAME, "--method", "particles", "--width", 3]),
    "token-tree": (".", ["solve", APPLES, "--method", "token-tree", "--samples", 5, "--model", "vllm:fake"]),
    "escalation": (".", ["solve", APPLES, "--escalate-to", "openai:large", "--escalate-below", 1]),
    "choices": (".", ["solve", CHARGED, "--choices", "billing,bugs"]),
    "output schema": (".", ["solve", CHARGED, "--output-schema", "ticket.json"]),
    "tools in a file": (".", ["solve", CITIES, "--tools", "cities.py", "--method", "beam"]),
    "mcp": (".", ["solve", CITIES, "--mcp", "python cities_server.py"]),
    "improve, check": ("shop", FIX),
    "improve, holdout": ("routing", [*SCORE, "--holdout", "python accuracy.py refund paid bill"]),
    "improve, cut short": ("shop", [*FIX, "--budget-requests", 2, "--seed", 2]),
}
# By name: the problem, and the objects that the user must pass again to resume.
PROGRAMS = {
    "output type": (CHARGED, {"output_type": Ticket}),
    "tools as functions": (CITIES, {"tools": [population]}),
}
BATCH = ["batch", "--data", "tickets.csv", "--template", "Which team? {body}", "--choices", "billing,bugs"]
BATCH += ["--out", "routed.csv", "--model", "openai:fake", "--parallel", 1]


def play(messages, seed, skill=0.3):
    """A seeded model. `skill` is the chance that an edit of its is the best there is."""
    text = "\n".join(message["content"] or "" for message in messages)
    chance = random.Random(f"{text} {seed}")
    if "prices.py" in text:
        body = "sum(prices)" if chance.random() < skill else chance.choice(WRONG_TOTALS)
        return f'prices.py:\n```python\ndef total(prices):\n    """The sum of the prices."""\n    return {body}\n```'
    if "words.txt" in text:
        words = WORDS if chance.random() < skill else chance.sample(WORDS, 2)
        return "words.txt:\n```text\n" + "\n".join(words) + "\n```"
    if "one of: " in text and "Which team?" not in text:
        return chance.choice(text.rpartition("one of: ")[2].partition(".")[0].split(", "))
    if "Numbers: " in text:
        left = text.rpartition("Numbers: ")[2].partition("\n")[0].split()
        return "\n".join(chance.choice([" + ", " - ", " * "]).join(chance.sample(left, 2)) for _ in range(4))
    if "Oslo than" in text:
        return _look_up(text, chance)
    if "Which team?" in text:
        team = chance.choice(["billing", "billing", "bugs"])
        answer = json.dumps({"team": team, "urgent": True}) if "urgent" in text else team
        return f"It is about {team}.\nAnswer: {answer}"
    if "Python" in text:
        return f"```python\nprint(7 - {chance.randint(2, 3)})\n```"
    if messages[-1]["role"] == "assistant":  # a branch of the token tree
        return f" apples.\nAnswer: {chance.randint(3, 5)}"
    eaten = chance.randint(1, 4)
    return f"She eats {eaten}, and 7 - {eaten} = {7 - eaten}.\nAnswer: {7 - eaten}"


def _look_up(text, chance):
    unknown = [city for city, people in (("Oslo", "717000"), ("Cork", "224000")) if people not in text]
    if not unknown:
        return "Answer: 493000"
    call = {"name": "population", "arguments": {"city": chance.choice(unknown)}}
    return f"<tool_call>\n{json.dumps(call)}\n</tool_call>"


def _add_logprobs(reply):
    """The model is in doubt at each number."""
    for choice in reply["choices"]:
        content = []
        for token in tokens(choice["message"]["content"]):
            in_doubt = token.strip().isdigit()
            own = {"token": token, "logprob": -0.5 if in_doubt else 0.0}
            rivals = [{"token": " 9", "logprob": -1.0}] if in_doubt else []
            content.append(own | {"top_logprobs": [own, *rivals]})
        choice["logprobs"] = {"content": content}


def _give_rivals(request):
    return edit(_add_logprobs) if request.body.get("logprobs") and request.body["temperature"] == 0 else None


def _refuse_a_row(request):
    return refuse(400) if TICKETS[1] in request.body["messages"][-1]["content"] else None


def prompt_of(body):
    """A digest of a request's prompt, and which sample of it was asked for. A greedy prompt has only one."""
    sample = body.get("seed") if body.get("temperature") else "greedy"
    return f"{hashlib.sha256(json.dumps(body['messages'], sort_keys=True).encode()).hexdigest()[:12]} {sample}"


def write_files(folder):
    for name, text in FILES.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        os.utime(path, (SAVED_AT, SAVED_AT))


def unzipped(name):
    return gzip.decompress((FROZEN / f"{name}.gz").read_bytes())


def read(name):
    return json.loads(unzipped(f"{name}.json"))


def unpack(name, to, home):
    """A frozen database, as if its runs had been made in `home`."""
    Path(to).write_bytes(unzipped(name))
    _rename_home(to, HOME, home)


def _rename_home(database, old, new):
    with contextlib.closing(sqlite3.connect(database, isolation_level=None)) as db:
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
            old, new = (json.dumps(str(folder))[1:-1] for folder in (old, new))
            db.execute("UPDATE runs SET setup = replace(setup, ?1, ?2), summary = replace(summary, ?1, ?2)", (old, new))
        db.execute("VACUUM")


def _pack(database, name):
    _rename_home(database, Path.cwd(), HOME)
    _zip(name, Path(database).read_bytes())


def _write(name, value):
    text = json.dumps(value, indent=1).replace(str(Path.cwd()), HOME)
    _zip(f"{name}.json", text.encode())


def _zip(name, data):
    (FROZEN / f"{name}.gz").write_bytes(gzip.compress(data, mtime=0))


def _freeze_runs():
    store = Path("store.db").resolve()
    runs = {}
    for name in [*COMMANDS, *PROGRAMS]:
        with FakeServer(play, fault=_give_rivals) as server:
            run = _run(name, {"model": "openai:fake", "base_url": server.url, "seed": 1, "store": store})
        runs[name] = {
            "record": command("show", run, "--store", store, "--json").json,
            "prompts": sorted(map(prompt_of, server.bodies)),
        }
    _write("runs", runs)
    _pack(store, "store.db")


def _run(name, options):
    if name in PROGRAMS:
        problem, objects = PROGRAMS[name]
        return thinktree.solve(problem, **objects, **options).run
    folder, words = COMMANDS[name]
    for option, value in options.items():
        flag = "--" + option.replace("_", "-")
        if flag not in words:
            words = [*words, flag, value]
    with contextlib.chdir(folder):
        outcome = command(*words, "--json")
    assert outcome.code in (0, 1), (name, outcome.err)
    return outcome.json["run"]


def _freeze_batch():
    """One row fails, and the cap stops the batch in the middle of another."""
    with FakeServer(play, fault=_refuse_a_row) as server:
        command(*BATCH, "--base-url", server.url, "--store", "batch-store.db", "--total-requests", 9)
    answered = [request.body for request in server.requests if not _refuse_a_row(request)]
    _write("batch", {"prompts": sorted(map(prompt_of, answered))})
    _zip("routed.csv", Path("routed.csv").read_bytes())
    _pack(".routed.csv.progress", "routed.csv.progress")
    _pack("batch-store.db", "batch-store.db")


if __name__ == "__main__":
    FROZEN.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_files(Path.cwd())
        _freeze_runs()
        _freeze_batch()
