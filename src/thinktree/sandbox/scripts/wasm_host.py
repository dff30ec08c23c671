"""Builds a CPython for WebAssembly, or runs a script in it. The script gets our standard streams and nothing else."""

import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import wasmtime
from wasmtime import _bindings, component

COMPILED = "python.cwasm"
MEMORY_BYTES = 2**30
STACK_BYTES = 2**26  # the default ends a cached recursion at a depth of 300
OUT_OF_TIME = 128 + 27  # as a shell reports SIGPROF

_WORLD = "package thinktree:programs; world programs { import alarm: func(s: f64); export run: func(script: string); }"


def _engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.max_wasm_stack = STACK_BYTES
    _bindings.wasmtime_config_async_stack_size_set(config.ptr(), 2 * STACK_BYTES)  # must be larger; `Config` lacks it
    return wasmtime.Engine(config)


def build(folder: Path) -> None:
    shutil.copy(Path(__file__).with_name("wasm_guest.py"), folder / "guest.py")
    (folder / "programs.wit").write_text(_WORLD)
    tool = [sys.executable, "-P", "-c", "import componentize_py; componentize_py.script()"]
    words = ["-d", "programs.wit", "-w", "programs", "componentize", "guest", "-o", "python.wasm"]
    subprocess.run([*tool, *words], cwd=folder, check=True)
    compiled = component.Component.from_file(_engine(), folder / "python.wasm")
    (folder / COMPILED).write_bytes(compiled.serialize())


def run(compiled: str, script: str, deadline: list[float]) -> None:
    def alarm(_: object, seconds: float) -> None:
        deadline.append(time.process_time() + seconds)

    engine = _engine()
    streams = wasmtime.WasiConfig()
    streams.inherit_stdin()
    streams.inherit_stdout()
    streams.inherit_stderr()
    store = wasmtime.Store(engine)
    store.set_wasi(streams)
    store.set_limits(memory_size=MEMORY_BYTES)
    linker = component.Linker(engine)
    linker.add_wasip2()
    with linker.root() as imports:
        imports.add_func("alarm", alarm)
    instance = linker.instantiate(store, component.Component.deserialize_file(engine, compiled))
    function = instance.get_func(store, "run")
    assert function
    try:
        function(store, script)
    except wasmtime.ExitTrap as ended:
        os._exit(ended.code)


def main() -> None:
    if sys.argv[1] == "build":
        build(Path(sys.argv[2]))
        return
    deadline = list[float]()
    threading.stack_size(2 * STACK_BYTES)
    running = threading.Thread(target=run, args=[sys.argv[2], sys.argv[3], deadline], daemon=True)
    parent = os.getppid()
    running.start()
    while running.is_alive() and os.getppid() == parent:
        running.join(0.02)
        if deadline and time.process_time() > deadline[0]:  # the first alarm, which the script cannot put off
            os._exit(OUT_OF_TIME)
    os._exit(1)  # a script that ends well ends the process itself


if __name__ == "__main__":
    main()
