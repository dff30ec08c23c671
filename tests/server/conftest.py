import os

import pytest

from thinktree.models.server import PRESETS


@pytest.fixture(autouse=True)
def no_ambient_credentials(monkeypatch):
    names = {preset.key_variable for preset in PRESETS.values()} | {preset.url_variable for preset in PRESETS.values()}
    for name in list(os.environ):
        if name in names or name.startswith("OPENAI_"):
            monkeypatch.delenv(name)
