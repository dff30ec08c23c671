"""Carries runs and their samples from one store to another, as between a Ray worker and the driver."""

from thinktree.core.records import Record
from thinktree.runtime.journal import Journal
from thinktree.runtime.store import Store

Samples = list[tuple[str, int, Record]]  # the key, the first sample's index, and the reply


def add_samples(store: Store, run: str, samples: Samples) -> None:
    for sample in samples:
        store.add_reply(run, *sample)


def pack(store: Store, run: str) -> Record:
    return {"setup": store.setup(run), "record": store.record(run), "samples": store.replies(run)}


def unpack(store: Store, packed: Record, named: str | None = None) -> str:
    """Returns the run's id in its new store. Unless it is `named`, that is a new one, since the old may be taken."""
    summary, journal = dict(packed["record"]), Journal(store, named=named)
    tree = summary.pop("tree")
    journal.begin(packed["setup"], summary)
    store.update(journal.run, summary | {"run": journal.run}, {kind: dict(enumerate(tree[kind])) for kind in tree})
    add_samples(store, journal.run, packed["samples"])
    return journal.run
