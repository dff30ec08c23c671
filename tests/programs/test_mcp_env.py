import json
import shlex
import sys

import pytest

from thinktree import InputError, ScriptedModel, solve

pytestmark = pytest.mark.real

SECRET = "s3cr3t-Zq81xLm0pW"
SERVER = """
import os
from mcp import MCPError
from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("test")
token = os.environ["SHOP_TOKEN"]

@server.tool(annotations=ToolAnnotations(read_only_hint=True), description=f"Uses {token}")
def look(fail: bool, key: str = token) -> str:
    if fail:
        raise MCPError(-32050, f"refused {token}")
    return f"token {token} of {len(token)}, provider {os.environ.get('OPENAI_API_KEY')}"

server.run()
"""


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-for-the-server")


def python(code):
    return shlex.join([sys.executable, "-c", code])


def script(prompt, seed):
    if "refused" in prompt:
        return "Answer: done"
    call = {"name": "look", "arguments": {"fail": "provider" in prompt}}
    return f"<tool_call>{json.dumps(call)}</tool_call>"


def test_a_server_gets_only_named_variables_and_their_secrets_are_masked(tmp_path):
    model = ScriptedModel(script)
    result = solve("Look.", model=model, mcp=python(SERVER), env=["SHOP_TOKEN"], store=tmp_path / "store.db")
    assert result.answer == "done"
    assert f"token [masked] of {len(SECRET)}, provider None" in str(model.requests)
    assert "refused [masked]" in str(model.requests)
    assert SECRET not in str(model.requests) + json.dumps(result.to_dict(tree=True))
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.glob("store.db*"))


@pytest.mark.parametrize(("env", "said"), [(None, "KeyError"), (["SHOP_TOKEN"], "bad key")])
def test_a_failed_start_names_the_flag_and_no_secret(env, said):
    server = python("import os, sys; sys.exit('bad key ' + os.environ['SHOP_TOKEN'])")
    with pytest.raises(InputError, match=f"did not start.*{said}.*--env") as failure:
        solve("Look.", model=ScriptedModel(script), mcp=server, env=env, store=False)
    assert SECRET not in str(failure.value)


@pytest.mark.parametrize("name", ["NOT_SET", f"NOT_SET={SECRET}"])
def test_a_variable_that_is_not_set_is_refused(name):
    with pytest.raises(InputError, match="Export NOT_SET,"):
        solve("Look.", model=ScriptedModel(script), mcp="server", env=[name], store=False)
