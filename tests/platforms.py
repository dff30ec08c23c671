"""Has a test run on one sandbox platform, as on a machine that has no other."""

import pytest

from thinktree import sandbox
from thinktree.sandbox import bubblewrap, landlock, webassembly
from thinktree.sandbox.scripts import confine

COMMANDS = ["bubblewrap", "landlock"]
PROGRAMS = [*COMMANDS, "webassembly"]


def on(*names):
    """Needs the fixture `platform`."""

    def mark(test):
        return pytest.mark.usefixtures("platform")(pytest.mark.parametrize("platform", names, indirect=True)(test))

    return mark


def choose(name, monkeypatch):
    chosen = {"bubblewrap": bubblewrap, "webassembly": webassembly}.get(name, landlock)
    if fault := chosen.fault():
        pytest.skip(fault)
    if name == "oldest landlock":
        monkeypatch.setattr(confine, "landlock_version", lambda: landlock.OLDEST)
    monkeypatch.setattr(sandbox, "PLATFORMS", [] if chosen is webassembly else [chosen])


def remove_all(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(confine, "landlock_version", lambda: landlock.OLDEST - 1)
    monkeypatch.setattr(webassembly, "_PACKAGES", ["not_installed"])
