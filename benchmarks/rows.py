"""Time and memory of `thinktree bench` as the rows grow, against a server that answers at once.

    python benchmarks/rows.py [ROWS ...]

Each size is a fresh process that runs `cot` on every row, keeps every tree in its store, and writes the whole report.
"""

import asyncio
import json
import os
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


async def answer(reader, writer):
    try:
        while head := (await reader.readuntil(b"\r\n\r\n")).lower():
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            writer.write(_REPLY)
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def measure(rows, url):
    with tempfile.TemporaryDirectory() as scratch:
        data, out = Path(scratch, "rows.jsonl"), Path(scratch, "out")
        with data.open("w") as file:
            file.writelines(
                json.dumps({"question": f"Is {n} odd? 1 or 0.", "answer": n % 2}) + "\n" for n in range(rows)
            )
        line = [sys.executable, "-m", "thinktree", "bench", f"--data={data}", "--method=cot", "--model=openai:instant"]
        line += [f"--base-url={url}", f"--out={out}", f"--store={out / 'store.db'}"]
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        started = time.perf_counter()
        _, status, used = await asyncio.to_thread(
            os.wait4, os.posix_spawn(line[0], line, os.environ, file_actions=quiet), 0
        )
        seconds, cpu = time.perf_counter() - started, used.ru_utime + used.ru_stime
        (arm,) = json.loads((out / "report.json").read_text())["arms"]
        assert status == 0 and arm["runs"] == rows and arm["accuracy"]["value"] == (rows + 1) // 2 / rows
        disk = sum(file.stat().st_size for file in out.rglob("*.*"))
    peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(
        f"| {rows:,} | {seconds:,.0f} | {cpu:,.0f} | {1000 * cpu / rows:.1f} | {peak:,.0f} | {disk / 2**20:,.0f} |",
        flush=True,
    )


async def main():
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        print("| Rows | Seconds | CPU seconds | CPU ms a row | Peak memory, MiB | Disk, MiB |\n" + "|---" * 6 + "|")
        for rows in map(int, sys.argv[1:] or (1_000, 10_000, 100_000)):
            await measure(rows, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1")


if __name__ == "__main__":
    asyncio.run(main())
