"""The arm `mini-swe-agent` of real_bugs.py. Install it for this benchmark alone:

    pip install --no-deps --target FOLDER mini-swe-agent==2.4.6 python-dotenv     # and put FOLDER on PYTHONPATH

It has its own prompts for commands in text, a model in this process, and no limit on steps or on format errors. Its
commands run in bubblewrap, with no network, and can write only to the project. When it ends, new files are removed, the
tests and their settings are put back, and the check decides. `candidates` counts its requests.
"""

import asyncio
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {
    "MSWEA_SILENT_STARTUP": "1",
    "MSWEA_GLOBAL_CONFIG_DIR": str(Path(tempfile.gettempdir()) / "mini-swe-agent"),
}

import yaml
from minisweagent import package_dir
from minisweagent.agents.default import DefaultAgent
from minisweagent.environments.extra.bubblewrap import BubblewrapEnvironment
from minisweagent.exceptions import LimitsExceeded
from minisweagent.models.utils.actions_text import format_observation_messages, parse_regex_actions

from thinktree.core.errors import ContextError
from thinktree.core.model import Request
from thinktree.improving.measure.protected import is_settings, is_test

CONFIG = yaml.safe_load((package_dir / "config" / "mini_textbased.yaml").read_text())
ACTION = r"```(?:mswea_bash_command|bash|sh)\s*\n(.*?)\n```"  # a small model often forgets the agent's own tag
REPLY_TOKENS = 1024


class Bridge:
    """A thinktree model as the agent takes one. The agent's thread asks, and the event loop answers."""

    def __init__(self, model, meter, seconds, tokens):
        self.model, self.meter, self.billed = model, meter, 0
        self._deadline, self._tokens = time.monotonic() + (seconds or 10**6), tokens or math.inf
        self._loop = asyncio.get_running_loop()

    def query(self, messages):
        left = self._deadline - time.monotonic()
        if left <= 0 or self.meter.tokens(self.billed) >= self._tokens:
            raise LimitsExceeded({"role": "exit", "content": "The budget is spent."})
        turns = tuple({"role": each["role"], "content": each["content"]} for each in messages)
        asking = asyncio.wait_for(self.model.complete(Request(turns, REPLY_TOKENS, (len(turns),))), left)
        try:
            reply = asyncio.run_coroutine_threadsafe(asking, self._loop).result()
        except (TimeoutError, ContextError) as error:
            raise LimitsExceeded({"role": "exit", "content": repr(error)}) from None
        self.billed += reply.prompt_tokens + reply.completion_tokens
        text, template = reply.samples[0].text, CONFIG["model"]["format_error_template"]
        actions = parse_regex_actions(text, action_regex=ACTION, format_error_template=template)
        return {"role": "assistant", "content": text, "extra": {"actions": actions}}

    def format_message(self, **message):
        return message

    def format_observation_messages(self, message, outputs, template_vars=None):
        template = CONFIG["model"]["observation_template"]
        return format_observation_messages(outputs, observation_template=template, template_vars=template_vars)

    def get_template_vars(self):
        return {}

    def serialize(self):
        return {}


def sandbox(folder):
    programs = Path(shutil.which("python")).parent  # the other arms' checks run this one too
    words = ["--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]
    words += ["--tmpfs", "/tmp", "--proc", "/proc", "--dev", "/dev"]
    for path in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", str(programs.parent), sys.base_prefix):
        words += ["--ro-bind-try", path, path]
    variables = {"PATH": f"{programs}:/usr/bin:/bin", "HOME": "/tmp", "PYTHONDONTWRITEBYTECODE": "1"}
    return BubblewrapEnvironment(cwd=str(folder), wrapper_args=words, env=CONFIG["environment"]["env"] | variables)


async def attempt(check, model, meter, arguments):
    """In the current folder."""
    folder = Path.cwd()
    with tempfile.TemporaryDirectory() as place:
        # The agent could write to a history inside the project, and git runs afterwards outside the sandbox.
        history = (folder / ".git").rename(Path(place) / "history")

        def git(*words):
            command = ["git", f"--git-dir={history}", f"--work-tree={folder}", *words]
            return subprocess.run(command, check=True, capture_output=True, text=True, errors="surrogateescape").stdout

        bridge, environment = Bridge(model, meter, arguments.seconds, arguments.tokens), sandbox(folder)
        prompts = {name: CONFIG["agent"][name] for name in ("system_template", "instance_template")}
        agent = DefaultAgent(bridge, environment, cost_limit=0, max_consecutive_format_errors=0, **prompts)
        await asyncio.to_thread(agent.run, f"The command `{check}` fails. Fix the source, and leave the tests alone.")
        if arguments.verbose:
            for message in agent.messages[2:]:
                print(f"{message['role']}: {message['content']}")

        git("clean", "-fdxq")
        changed = git("diff", "--name-only", "-z").split("\0")
        for path in changed:
            if is_test(path) or is_settings(Path(path).name) or path == "left_out.txt":
                git("checkout", "--", path)
        diff = git("diff")
    fixed = environment.execute({"command": check}, timeout=120)["returncode"] == 0
    return {"fixed": int(fixed), "candidates": agent.n_calls, "tokens": meter.tokens(bridge.billed)}, diff * fixed
