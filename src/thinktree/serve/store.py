"""The store as a server uses it: a write that waits for another program's lock must not hold up every client."""

import contextlib
import logging
import queue
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from thinktree.core.errors import InputError, StoreError
from thinktree.core.records import Record
from thinktree.runtime.store import Store

MOST_WAITING = 20_000  # writes


class QueuedStore(Store):
    """Reads go straight to the file, which no writer blocks. Writes wait their turn on a thread of their own."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._writer, self._closing = Store(path), False
        self._waiting = queue.Queue[Callable[[], object] | None](MOST_WAITING)
        self._thread = threading.Thread(target=self._write, daemon=True)
        self._thread.start()

    def add_reply(self, run: str, key: str, first: int, reply: Record) -> None:
        self._put(partial(self._writer.add_reply, run, key, first, reply))

    def begin(self, run: str, setup: Record, summary: Record, *, resumed: bool) -> bool:
        with contextlib.suppress(InputError):
            if not resumed and self.find(run):
                return False
        self._put(partial(self._writer.begin, run, setup, summary, resumed=resumed))
        return True

    def update(self, run: str, summary: Record, records: Mapping[str, Mapping[int, Record]]) -> None:
        self._put(partial(self._writer.update, run, summary, records))

    def catch_up(self, seconds: float) -> None:
        """Wait for the writes so far, but no longer than this."""
        with contextlib.suppress(StoreError):
            self._put((written := threading.Event()).set)
            written.wait(seconds)

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._waiting.put(None)
            self._thread.join()
            self._writer.close()
        super().close()

    def _put(self, write: Callable[[], object]) -> None:
        try:
            self._waiting.put_nowait(write)
        except queue.Full:
            raise StoreError(
                f"The store {self.path} has been locked for too long. Close the program that holds it."
            ) from None

    def _write(self) -> None:
        given_up = False
        while write := self._waiting.get():
            while not given_up:
                try:
                    write()
                    break
                except StoreError as error:
                    logging.getLogger("thinktree").warning("%s", error)
                    given_up = self._closing
                    if "locked" not in str(error):
                        break
