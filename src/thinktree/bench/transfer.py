"""Carries runs and their samples from one store to another, as between a Ray worker and the driver."""

from collections.abc import Iterator

from thinktree.core.errors import InputError
from thinktree.core.records import Record
from thinktree.runtime.journal import Journal
from thinktree.runtime.store import Store

Samples = list[tuple[str, int, Record]]  # the key, the first sample's index, and the reply


def samples_of(store: Store, run: str) -> Samples:
    try:
        keys = dict.fromkeys(call["key"] for call in store.record(run)["tree"]["calls"])
    except InputError:  # it was deleted
        return []
    return [reply for key in keys for reply in _replies(store, key)]


def _replies(store: Store, key: str) -> Iterator[tuple[str, int, Record]]:
    index = 0
    while found := store.reply(key, index):
        yield key, *found
        index = found[0] + len(found[1]["samples"])


def add_samples(store: Store, run: str, samples: Samples) -> None:
    for sample in samples:
        store.add_reply(run, *sample)


def pack(store: Store, run: str) -> Record:
    return {"setup": store.setup(run), "record": store.record(run), "samples": samples_of(store, run)}


def unpack(store: Store, packed: Record) -> str:
    """Returns the run's id in its new store, where the old one may be taken."""
    summary, journal = dict(packed["record"]), Journal(store)
    tree = summary.pop("tree")
    journal.begin(packed["setup"], summary)
    store.update(journal.run, summary | {"run": journal.run}, {kind: dict(enumerate(tree[kind])) for kind in tree})
    add_samples(store, journal.run, packed["samples"])
    return journal.run
