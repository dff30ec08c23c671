"""Is built into the WebAssembly CPython, which keeps only the modules that were imported by then."""

import contextlib
import importlib
import signal
import sys

_UNWANTED = {"antigravity", "this", "idlelib", "tkinter", "turtle", "turtledemo"}
_ALSO = ["collections.abc", "concurrent.futures", "urllib.parse", "_strptime", "_pylong", "encodings.ascii"]
_ALSO += ["encodings.latin_1", "encodings.utf_16", "encodings.unicode_escape"]

host = importlib.import_module("wit_world")


class WitWorld:
    def run(self, script: str) -> None:
        # WebAssembly has no signals, so the host keeps the time.
        vars(signal).update(ITIMER_PROF=2, setitimer=lambda _, seconds: host.alarm(float(seconds)))
        exec(script, {"__name__": "__main__"})


for name in [*sorted(sys.stdlib_module_names - _UNWANTED), *_ALSO]:
    with contextlib.suppress(Exception):  # it needs what WebAssembly lacks
        importlib.import_module(name)
