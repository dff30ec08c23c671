"""Time and memory of `thinktree bench` and `thinktree batch` as the rows grow, on a server that answers at once.

    python benchmarks/rows.py [ROWS ...]

Each is a fresh process that runs `cot` on every row, keeps every tree in its store, and writes its whole output.
The largest batch is then run again, killed half-way, and resumed.
"""

import asyncio
import csv
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

_BODY = json.dumps(
    {
        "choices": [{"index": 0, "message": {"role": "assistant", "content": "Answer: 0"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 300, "completion_tokens": 3},
    }
).encode()
_REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(_BODY), _BODY)


class Server:
    requests, url = 0, ""

    async def answer(self, reader, writer):
        try:
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                self.requests += 1
                writer.write(_REPLY)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()


def start(command, rows, folder, server):
    data, out = folder / "rows.jsonl", folder / ("out" if command == "bench" else "out.csv")
    with data.open("w") as file:
        file.writelines(json.dumps({"question": f"Is {n} odd? 1 or 0.", "target": n % 2}) + "\n" for n in range(rows))
    line = [sys.executable, "-m", "thinktree", command, f"--data={data}", "--method=cot", "--model=openai:instant"]
    line += [f"--base-url={server.url}", f"--out={out}", f"--store={folder / 'store.db'}", "--seed=0"]
    quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
    return os.posix_spawn(line[0], line, os.environ, file_actions=quiet)


def written(folder):
    """A batch's rows, without the runs' names, which are drawn at random."""
    with (folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        yield from (row | {"run": ""} for row in csv.DictReader(file))


async def measure(command, rows, folder, server):
    started = time.perf_counter()
    _, status, used = await asyncio.to_thread(os.wait4, start(command, rows, folder, server), 0)
    seconds, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
    assert status == 0
    if command == "bench":
        (arm,) = json.loads((folder / "out" / "report.json").read_text())["arms"]
        assert arm["runs"] == rows and arm["accuracy"]["value"] == (rows + 1) // 2 / rows
    else:
        assert sum(row["answer"] == "0" for row in written(folder)) == rows
    disk = sum(file.stat().st_size for file in folder.rglob("*.*"))
    peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    figures = f"{seconds:,.0f} | {1000 * cpu / rows:.1f} | {peak:,.0f} | {disk / 2**20:,.0f}"
    print(f"| `{command}` | {rows:,} | {figures} |", flush=True)


async def interrupt(rows, folder, server, unbroken):
    server.requests, process = 0, start("batch", rows, folder, server)
    while server.requests < rows // 2:
        await asyncio.sleep(0.01)
    os.kill(process, signal.SIGKILL)
    await asyncio.to_thread(os.wait4, process, 0)
    await asyncio.to_thread(os.wait4, start("batch", rows, folder, server), 0)
    same = list(written(folder)) == list(written(unbroken))
    print(f"Killed half-way through {rows:,}: the same rows: {same}; bought again: {server.requests - rows}")


async def main():
    server, sizes = Server(), sorted(map(int, sys.argv[1:] or (1_000, 10_000, 100_000)))
    async with await asyncio.start_server(server.answer, "127.0.0.1", 0) as listening:
        server.url = f"http://127.0.0.1:{listening.sockets[0].getsockname()[1]}/v1"
        print("| | Rows | Seconds | CPU ms a row | Peak memory, MiB | Disk, MiB |\n" + "|---" * 6 + "|")
        with tempfile.TemporaryDirectory() as scratch:
            for command, rows in ((command, rows) for command in ("bench", "batch") for rows in sizes):
                await measure(command, rows, folder := Path(tempfile.mkdtemp(dir=scratch)), server)
            await interrupt(sizes[-1], Path(tempfile.mkdtemp(dir=scratch)), server, unbroken=folder)


if __name__ == "__main__":
    asyncio.run(main())
