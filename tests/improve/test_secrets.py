"""What a command of `improve` can see, and what reaches the model and the store."""

import base64
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from platforms import COMMANDS, on

from thinktree import InputError, ScriptedModel, improve
from thinktree.improving.workspace.project import Project
from thinktree.sandbox.folders import TemporaryFolder
from thinktree.sandbox.secrets import Mask, holds_secrets, in_file, in_variables

pytestmark = pytest.mark.real

BUGGY, FIXED = "def double(x):\n    return x + 2\n", "def double(x):\n    return x * 2\n"
ASSERT = "from m import double\nassert double(3) == 6\n"
CHECK = "python check.py"
URL = "postgres://admin:Zq81xPw0rd@db.invalid/prod"
VARIABLES = {"DATABASE_URL": URL, "GITHUB_PAT": "Zq82a9f3k1l0m7", "api_token": "Zq83-hush-hush", "ODD": "Zq84unusual"}
LOGINS = {
    ".netrc": "machine example.invalid login me password Zq85netrc\n",
    ".aws/credentials": "[default]\naws_secret_access_key = Zq86/aws+secret\n",
}
IGNORED = {".gitignore": ".env\nlocal.yaml\n", ".env": "STRIPE=Zq87stripe\n", "local.yaml": "db_password: Zq88yaml\n"}
SNOOP = """
import contextlib, os, pathlib
print({name: value for name, value in os.environ.items() if "q8" in value})
for path in ["~/.netrc", "~/.aws/credentials", ".env", "local.yaml", *PATHS]:
    with contextlib.suppress(OSError):
        print(pathlib.Path(path).expanduser().read_text())
print("looked")
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture
def home(tmp_path, monkeypatch):
    write(tmp_path / "home", LOGINS)
    for name, value in (VARIABLES | {"HOME": str(tmp_path / "home")}).items():
        monkeypatch.setenv(name, value)
    return tmp_path / "home"


@pytest.fixture
def run(tmp_path):
    """The result, and all that was sent or stored."""

    def run(reply=FIXED, check=CHECK, **options):
        model = ScriptedModel(lambda prompt, seed: f"```python\n{reply}```")
        try:
            result = improve("m.py", check=check, model=model, seed=0, steps=1, **options)
        except InputError:
            assert not model.requests
            raise
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("store.db*")).decode(errors="ignore")
        return result, f"{model.requests} {stored} {result.to_dict(tree=True)}"

    return run


@pytest.mark.parametrize("options", [{}, {"allow_network": True}, {"unsafe_no_sandbox": True}], ids=str)
@on(*COMMANDS)
def test_a_candidate_finds_no_secret(project, home, run, options):
    folder = project(IGNORED | {"m.py": BUGGY, "check.py": ASSERT})
    paths = [str(home / name) for name in LOGINS] + [str(folder / ".env")]
    result, seen = run(f"PATHS = {paths}\n{SNOOP}{BUGGY}", **options)
    assert "looked" in result.best.check.feedback and "Zq8" not in seen
    assert ("[masked]" in seen) == ("unsafe_no_sandbox" in options)


@on(*COMMANDS)
def test_what_is_let_in_arrives_and_is_masked(project, home, run):
    project(IGNORED | {"m.py": BUGGY, "check.py": f"PATHS = []\n{SNOOP}assert len(os.environ['ODD']) == 11\n{ASSERT}"})
    result, seen = run(env=list(VARIABLES), read=[".env", "local.yaml", "~/.netrc", str(home / ".aws")])
    assert result.status == "solved" and "Zq8" not in seen
    for name in ("STRIPE=", "db_password: ", "password ", "aws_secret_access_key = ", "'GITHUB_PAT': '"):
        assert f"{name}[masked]" in result.tree.nodes[0].shown


@on(*COMMANDS)
def test_a_test_that_only_looks_for_secrets_runs_without_them(project, home, run):
    tests = """
import os, pathlib, pytest
from m import double
@pytest.fixture
def settings():
    env = pathlib.Path(".env")
    return os.environ.get("DATABASE_URL"), env.exists() and env.read_text()
def test_it(settings):
    assert double(3) == 6
"""
    project(IGNORED | {"m.py": BUGGY, "test_m.py": tests})
    result, seen = run(check="pytest -q")
    assert result.status == "solved" and "Zq8" not in seen


@pytest.mark.parametrize(
    ("need", "flags"),
    [
        ("os.environ['DATABASE_URL']", "--env DATABASE_URL"),
        ("name = 'ODD'\nos.environ.get(name).strip()", "--env ODD"),
        ("open('.env')\nos.environ['api_token']", "--read .env --env api_token"),
        ("open('../beside/table.csv')", r"--read \S+/beside\S*"),
        ("open(os.path.expanduser('~/.aws/credentials'))", r"--read \S+/.aws\S*"),
        ("if 'ODD' not in os.environ: raise SystemExit", "--env ODD"),
    ],
)
@on(*COMMANDS)
def test_a_start_that_lacks_something_names_the_flag(project, home, run, need, flags):
    project(IGNORED | {"m.py": BUGGY, "check.py": f"import os\n{need}\n{ASSERT}", "../beside/table.csv": "1"})
    with pytest.raises(InputError, match=f"add: {flags}$"):
        run()


def test_so_does_one_without_a_sandbox_or_without_a_score(project, home, run):
    project({"m.py": BUGGY, "check.py": "import os\nprint(len(os.environ['ODD']))"})
    for options in ({"unsafe_no_sandbox": True}, {"check": None, "maximize": CHECK}):
        with pytest.raises(InputError, match=r"add: --env ODD$"):
            run(**options)


@on(*COMMANDS)
def test_the_network_needs_its_flag(project, run):
    with socket.create_server(("127.0.0.1", 0)) as server:
        project(
            {"m.py": BUGGY, "check.py": f"import socket\nsocket.create_connection({server.getsockname()})\n{ASSERT}"}
        )
        with pytest.raises(InputError, match="add: --allow-network"):
            run()
        assert run(allow_network=True)[0].status == "solved"


@pytest.mark.parametrize("options", [{"env": ["NOT_SET"]}, {"env": ["KEY=Zq8"]}, {"read": ["gone"]}], ids=str)
def test_flags_that_name_nothing_are_refused(project, run, options):
    project({"m.py": BUGGY, "check.py": ASSERT})
    with pytest.raises(InputError, match=r"^--(env|read) (?!.*Zq8)"):
        run(**options)


@on(*COMMANDS)
def test_nothing_outside_the_copy_is_written(project, home, run, tmp_path):
    folder = project({"m.py": BUGGY, "../beside/a": ""})
    check = f"touch ~/out ../beside/out '{folder}/out' '{tmp_path}/out'; true"
    assert run(check=check, read=["../beside"])[0].status == "solved"
    assert not list(tmp_path.rglob("out"))


@on(*COMMANDS)
def test_ignored_data_stays_readable_and_the_secrets_among_it_do_not(project, run):
    files = {f"big/{n}.csv": "password,7" for n in range(501)} | {"small/a.json": '{"token": "umbrella"}'}
    files |= {"big/deep/.env": "A=Zq81hidden", "small/keys.json": '{"api_key": "Zq82hidden"}', "../data/a.txt": "7"}
    folder = project(files | {".gitignore": "big\nsmall\nlinked", "m.py": BUGGY, "check.py": ASSERT})
    (folder / "linked").symlink_to("../data")
    check = f"cat big/7.csv small/a.json linked/a.txt && touch small/new && {CHECK}"
    assert run(check=check)[0].status == "solved"
    result, seen = run(f"PATHS = ['big/deep/.env', 'small/keys.json']\n{SNOOP}{BUGGY}")
    assert "looked" in result.best.check.feedback and "Zq8" not in seen and "[masked]" not in seen


@on(*COMMANDS)
def test_a_script_outside_the_project_can_be_the_check(project, run, tmp_path):
    project({"m.py": BUGGY, "../check.py": f"import sys\nsys.path.insert(0, '.')\n{ASSERT}"})
    assert run(check=f"{sys.executable} {tmp_path}/check.py")[0].status == "solved"


def test_a_function_s_feedback_is_masked_too(project, home, run):
    project({"m.py": BUGGY})
    _, seen = run(check=lambda folder: (False, f"no way to {URL}"))
    assert "no way to" in seen and "Zq8" not in seen


@pytest.mark.parametrize("repository", [False, True])
def test_git_says_what_is_ignored(project, repository):
    secret = "password = Zq8hidden"
    rules = "*.cfg\n!open.cfg\nconf/*\n!conf/open.ini\nforced/\ntrailing\\"
    names = (
        "a.cfg",
        "open.cfg",
        "conf/a.ini",
        "conf/open.ini",
        "forced/a.ini",
        "forced/b.ini",
        "sub/b.cfg",
        "sub/c.cfg",
    )
    folder = project(dict.fromkeys(names, secret) | {".gitignore": rules, "sub/.gitignore": "!c.cfg"})
    if repository:
        subprocess.run("git init -q && git add -f forced/a.ini", shell=True, check=True)
    withheld = {"a.cfg", "conf/a.ini", "forced/b.ini", "sub/b.cfg"} | (set() if repository else {"forced/a.ini"})
    assert set(Project.at(folder, []).withheld) == withheld


def test_the_next_run_removes_the_folder_of_a_killed_one(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    code = "import os; from thinktree.sandbox.folders import *; held = TemporaryFolder(); os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"TMPDIR": str(tmp_path)}, check=False)
    assert len(list(tmp_path.iterdir())) == 1
    with TemporaryFolder() as living, TemporaryFolder() as other:
        assert set(tmp_path.iterdir()) == {Path(living), Path(other)}


@pytest.mark.parametrize(
    ("name", "text", "secret"),
    [
        (".env.local", 'export A="two words1" # note\r\nDEBUG=true', "two words1"),
        ("settings.py", 'SECRET_KEY: str = "a1b2c3d4"', "a1b2c3d4"),
        ("app.json", '{"db": {"apiKey": "a1b2c3d4", "port": 5432}}', "a1b2c3d4"),
        ("app.xml", "<password>a1b2c3d4</password>", "a1b2c3d4"),
        ("config", "url = https://me:a1b2c3d4@example.invalid/x.git", "a1b2c3d4"),
        ("a.pem", "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBg\n-----END PRIVATE KEY-----", "MIIEvQIBADANBg"),
        ("token.txt", "a1b2c3d4\n", "a1b2c3d4"),
        ("vocab.json", '{"token": "umbrella", "key": "sunshine"}', None),
        ("code.py", "password = request.form['password']", None),
    ],
)
def test_secrets_are_found_in_files(tmp_path, name, text, secret):
    (tmp_path / name).write_text(text)
    assert (holds_secrets(tmp_path / name), in_file(tmp_path / name)) == (bool(secret), {secret} - {None})


def test_plain_values_stay_readable():
    variables = {"DEBUG": "1", "STAGE": "production", "DATA": "/usr", "PORT": "8080", "URL": URL}
    mask = Mask(in_variables(variables, variables))
    plain = "1 failed in production at /usr, port 8080, on postgres as admin"
    assert mask(plain) == plain
    assert mask("E assert 'postgres://a...w0rd@db.invalid/prod' == 'Zq81xPw0rd'") == (
        "E assert '[masked]...[masked]' == '[masked]'"
    )


@given(st.text("ABCdef123+/'\\ é", min_size=9, max_size=40), st.text("xyz\n", max_size=5))
def test_no_common_form_of_a_secret_survives(secret, around):
    mask = Mask([secret])
    assert mask(around + secret + around) == f"{around}[masked]{around}"
    assert "[masked]" in mask(ascii(secret.encode().hex())) and "[masked]" in mask(repr(secret))
    assert "[masked]" in mask(base64.b64encode((around + secret).encode()).decode())
