import errno
import os
import signal
import stat
import tempfile
from types import SimpleNamespace

import pytest

import thinktree
from thinktree.core.errors import InputError
from thinktree.data import overwriting
from thinktree.data.overwriting import overwrite
from thinktree.improving.api import improving, write_back
from thinktree.solving.api import run_job

OLD = {"a": b"a long first file", "b": b"short"}
NEW = {"a": b"tiny", "b": b"a much longer second file"}
OPTIONS = {"check": lambda folder: "2" in (folder / "n.txt").read_text(), "model": lambda messages: "```\n2\n```"}


@pytest.fixture
def folder(project, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    return project(OLD)


def write(folder):
    overwrite({folder / name: data for name, data in NEW.items()})


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def before_each_sync(monkeypatch, act):
    calls = iter(range(100))
    monkeypatch.setattr(overwriting.os, "fsync", lambda handle: act(next(calls)))


@pytest.mark.parametrize("mode", [0o2750, 0o444])
def test_apply_changes_nothing_but_the_contents(project, mode):
    folder = project({"n.txt": "1\n"})
    file = folder / "n.txt"
    (folder.parent / "hard").hardlink_to(file)
    (folder / "soft.txt").symlink_to("n.txt")
    if hasattr(os, "setxattr"):
        os.setxattr(file, "user.note", b"mine")
    if os.geteuid() == 0:
        os.chown(file, 1234, 5678)
    file.chmod(mode)
    before = file.stat()
    thinktree.improve("soft.txt", apply=True, store=False, **OPTIONS)
    after = file.stat()
    assert (folder.parent / "hard").read_text() == "2\n" and (folder / "soft.txt").is_symlink()
    assert (after.st_uid, after.st_gid, after.st_mode) == (before.st_uid, before.st_gid, before.st_mode)
    assert not hasattr(os, "getxattr") or os.getxattr(file, "user.note") == b"mine"


def test_a_result_without_an_answers_status_is_not_applied(project):
    folder = project({"n.txt": "1\n"})
    job = improving("n.txt", None, OPTIONS, False, None)
    result = run_job(job)
    assert write_back(job, SimpleNamespace(status="no_answer", answer=result.answer)) == []
    assert (folder / "n.txt").read_text() == "1\n"
    assert write_back(job, result) == ["n.txt"]


@pytest.mark.parametrize("failing", range(4))
def test_a_full_disk_at_any_write_changes_no_file(folder, monkeypatch, failing):
    def fail(call):
        if call == failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    (folder / "a").chmod(0o444)
    before_each_sync(monkeypatch, fail)
    with pytest.raises(OSError, match="No space"):
        write(folder)
    assert held(folder) == OLD and not held(folder.parent / "temp")
    assert stat.S_IMODE((folder / "a").stat().st_mode) == 0o444


def test_ctrl_c_waits_until_every_file_is_written(folder, monkeypatch):
    before_each_sync(monkeypatch, lambda call: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        write(folder)
    assert held(folder) == NEW and not held(folder.parent / "temp")


def test_copies_are_kept_if_a_file_cannot_be_put_back(folder, monkeypatch):
    def fail(call):
        if call >= 2:
            raise OSError(errno.EIO, "Input/output error")

    before_each_sync(monkeypatch, fail)
    with pytest.raises(InputError, match="Copies are in"):
        write(folder)
    (backup,) = (folder.parent / "temp").iterdir()
    assert set(held(backup).values()) == set(OLD.values())


def test_two_names_of_one_file_cannot_get_different_contents(folder):
    (folder / "b").unlink()
    (folder / "b").hardlink_to(folder / "a")
    with pytest.raises(InputError, match="hard links"):
        write(folder)
    assert (folder / "b").read_bytes() == OLD["a"]
