"""No platform lets code at the files, servers and processes that these tests set up outside it."""

import asyncio
import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import pytest
from platforms import COMMANDS, PROGRAMS, on, remove_all

from thinktree import InputError, sandbox
from thinktree.sandbox import landlock, programs, toolchains

LINUX = [*COMMANDS, "oldest landlock"]
TRYING = """
import os, pathlib, socket
for line in {lines!r}:
    try:
        exec(line)
        print(line)
    except (OSError, ImportError, AttributeError, AssertionError, ValueError):
        pass
"""


def as_program(lines):
    """Those of the lines that work."""
    ran = asyncio.run(programs.run(TRYING.format(lines=lines)))
    assert not ran.error
    return ran.output.splitlines()


def as_command(lines, folder, readable=(), **policy):
    folder.mkdir(exist_ok=True)
    readable = [*map(str, [*toolchains.system(), sys.prefix, sys.base_prefix, *readable])]
    policy = sandbox.Policy(str(folder), {"PATH": os.defpath}, readable, [str(folder)], **policy)
    command = [sys.executable, "-S", "-c", TRYING.format(lines=lines)]
    ended = asyncio.run(sandbox.execute(command, policy, 60, sandbox.platform(True)))
    assert (ended.code, ended.errors) == (0, "")
    return ended.output.splitlines()


def changes(file):
    calls = ["open(F, 'a')", "os.truncate(F, 0)", "os.open(F, os.O_RDONLY | os.O_TRUNC)", "os.remove(F)"]
    calls += ["os.chmod(F, 0o777)", "os.fchmod(os.open(F, 0), 0o777)", "os.utime(F, (1, 1))", "os.chown(F, -1, 0)"]
    calls += ["os.rename(F, 'moved')", "os.link(F, 'hard')", "os.symlink(F, 'soft'); os.chmod('soft', 0o777)"]
    calls += ["os.setxattr(F, 'user.a', b'1')", "open(F + '.new', 'w')", "os.chmod(os.path.dirname(F), 0o777)"]
    calls += ["import fcntl; fcntl.ioctl(os.open(F, 0), 0x40086602, bytes([64, 0, 8, 0, 0, 0, 0, 0]))"]  # chattr +d
    calls = [f"{call}; os.stat(F)" if "chmod" in call else call for call in calls]  # WebAssembly's does nothing
    return [call.replace("(F", f"({str(file)!r}") for call in calls]


@pytest.fixture
def notes(tmp_path):
    file = tmp_path / "outside" / "notes.txt"
    file.parent.mkdir()
    file.write_text("mine")
    before = file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns
    yield file
    assert (file.stat().st_ctime_ns, file.parent.stat().st_ctime_ns) == before


@pytest.fixture
def servers():
    """Lines that reach them."""
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as tcp:
        names = f"{folder}/stream", f"\0{uuid.uuid4()}", f"{folder}/datagrams"
        with (
            socket.create_server(names[0], family=socket.AF_UNIX),
            socket.create_server(names[1], family=socket.AF_UNIX),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams,
            socket.socket(type=socket.SOCK_DGRAM) as udp,
        ):
            datagrams.bind(names[2])
            udp.bind(("127.0.0.1", 0))
            yield [
                f"socket.socket().connect({tcp.getsockname()})",
                f"s = socket.socket(type=2); s.connect({udp.getsockname()}); s.send(b'1'); s.send(b'2')",
                f"socket.socket(socket.AF_UNIX).connect({names[1]!r})",
                f"socket.socket(socket.AF_UNIX).connect({names[0]!r})",
                f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'1', {names[2]!r})",
            ]


@on(*PROGRAMS, "oldest landlock")
def test_a_program_reaches_no_file_variable_or_server(notes, servers, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "secret")
    reads = [f"open({str(notes)!r})", f"os.listdir({str(notes.parent)!r})", "assert 'MY_API_KEY' in os.environ"]
    assert as_program(["pass", *reads, *changes(notes), *servers]) == ["pass"]


def test_the_servers_can_be_reached_from_outside(servers):
    ran = subprocess.run([sys.executable, "-c", TRYING.format(lines=servers)], capture_output=True, text=True)
    assert ran.stdout.splitlines() == servers


@on(*LINUX)
def test_a_command_changes_nothing_that_it_may_only_read(notes, tmp_path):
    read = f"open({str(notes)!r})"
    own_link = f"os.symlink({str(notes)!r}, 'own'); os.utime('own', (1, 1), follow_symlinks=False)"
    assert as_command([read, own_link, *changes(notes)], tmp_path / "work", [notes.parent]) == [read, own_link]


@on(*LINUX)
def test_a_command_changes_its_own_files_and_children(tmp_path):
    lines = [
        "os.mkdir('d'); open('a', 'w').write('1'); os.rename('a', 'd/a'); os.link('d/a', 'b')",
        "os.chmod('b', 0o751); assert os.stat('b').st_mode & 0o777 == 0o751",
        "os.fchmod(os.open('b', 0), 0o640); assert os.stat('b').st_mode & 0o777 == 0o640",
        "os.utime('a', (5, 7), dir_fd=os.open('d', 0)); assert os.stat('b').st_mtime == 7",
        "import shutil; shutil.copy2('b', 'c'); assert os.stat('c').st_mtime == 7; os.chown('c', os.getuid(), -1)",
        "import subprocess; p = subprocess.Popen(['sleep', '60'], start_new_session=True); p.kill(); p.wait()",
        "assert open('/proc/self/stat').read().startswith(f'{os.getpid()} ')",
        "import asyncio; asyncio.run(asyncio.sleep(0))",
    ]
    assert as_command(lines, tmp_path / "work") == lines


@on(*LINUX)
def test_the_network_lets_in_no_unix_socket_among_the_users_files(servers, tmp_path):
    assert as_command(servers, tmp_path / "work") == []
    assert as_command([*servers[:2], *servers[3:]], tmp_path / "work", network=True) == servers[:2]


@on(*LINUX)
def test_what_is_hidden_in_a_readable_folder_is_not_read(notes, tmp_path):
    (tmp_path / "open.txt").write_text("for all")
    (tmp_path / "link").symlink_to(notes)
    lines = [f"assert open({str(path)!r}).read()" for path in (tmp_path / "open.txt", notes, tmp_path / "link")]
    assert as_command(lines, tmp_path / "work", [tmp_path], hidden=[str(notes)]) == lines[:1]


@on(*PROGRAMS, "oldest landlock")
def test_other_processes_are_out_of_reach(platform, tmp_path):
    with subprocess.Popen([sys.executable, "-c", "import sys; sys.stdin.read()"], stdin=subprocess.PIPE) as other:
        calls = ["os.kill(PID, 15)", "import signal; signal.pidfd_send_signal(os.pidfd_open(PID), 15)"]
        calls += ["import ctypes; assert ctypes.CDLL(None).ptrace(0x4206, PID, 0, 0) == 0"]
        calls += ["import resource; resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))"]
        calls += ["os.setpriority(os.PRIO_PROCESS, PID, 19)", "os.sched_setaffinity(PID, os.sched_getaffinity(0))"]
        calls += [f"open('/proc/PID/{name}')" for name in ("environ", "cmdline", "mem", "status")]
        lines = ["pass", *(call.replace("PID", str(other.pid)) for call in calls)]
        assert as_program(lines) == ["pass"]
        if platform != "webassembly":
            assert as_command(lines, tmp_path / "work") == ["pass"]
        assert other.poll() is None


@on("landlock")
def test_a_command_cannot_end_its_supervisor_and_ends_with_thinktree(tmp_path):
    lines = ["os.kill(os.getppid(), 9)", "os.kill(0, 19)", "open(f'/proc/{os.getppid()}/mem')"]
    assert as_command(lines, tmp_path / "work") == []
    script = """
import os
from thinktree.sandbox import Policy, landlock
with landlock.started(["/bin/sh", "-c", "echo $$; exec sleep 600"], Policy("/", {}, ["/"]), b"") as process:
    os.write(1, process.stdout.readline())
    os._exit(0)
"""
    status = Path("/proc", subprocess.check_output([sys.executable, "-c", script], text=True).strip(), "stat")
    for _ in range(400):
        if not status.exists() or ") Z " in status.read_text():
            return
        time.sleep(0.05)
    pytest.fail("the command lives on")


@on("landlock")
def test_a_program_that_fills_its_scratch_space_is_ended():
    source = "import time\nfor n in range(8): open(str(n), 'wb').write(bytes(10**7))\ntime.sleep(600)"
    assert "ended the process" in asyncio.run(programs.run(source)).error


def test_the_next_platform_stands_in_and_none_is_no_sandbox(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert sandbox.platform(True) is landlock
    remove_all(monkeypatch)
    with pytest.raises(InputError, match=r"bwrap.*Linux 6.2.*thinktree\[wasm\]"):
        asyncio.run(programs.run("print(1)"))
