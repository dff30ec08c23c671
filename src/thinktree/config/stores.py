"""Finds the store."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from thinktree.core.errors import InputError
from thinktree.runtime.files import user_path
from thinktree.runtime.store import Store

StoreArgument = str | os.PathLike[str] | bool | Store | None  # None and True: the usual one; False: none


def store_path(store: str | os.PathLike[str] | bool | None) -> Path | None:
    if store is None or store is True:
        store = os.environ.get("THINKTREE_STORE") or None
    if store is False or store == "off":
        return None
    if store is None:
        import platformdirs

        return platformdirs.user_data_path("thinktree", appauthor=False) / "store.db"
    return user_path(store)


@contextlib.contextmanager
def existing(store: StoreArgument) -> Iterator[Store]:
    if isinstance(store, Store):
        yield store
        return
    path = store_path(store)
    if path is None:
        raise InputError("The store is switched off, so there are no runs. Name one with --store.")
    with contextlib.closing(Store(path, create=False)) as opened:
        yield opened
