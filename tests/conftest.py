import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# torch's threads wait for each other, so one busy core would slow the real models tenfold.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# Prepared weights and WebAssembly go to a folder that is removed at exit, not to the user's cache.
# The workers inherit it from the process that starts them, so that each thing is built once.
if "PYTEST_XDIST_WORKER" not in os.environ:
    CACHE = tempfile.TemporaryDirectory(prefix="thinktree-")
    os.environ["THINKTREE_CACHE"] = CACHE.name

# A background job ignores these, and would pass that on to the processes that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# These take longest. Started first, they leave the short files to fill the gaps, and the workers end together.
LONGEST = [
    "bench/test_ray.py",
    "train/test_training.py",
    "search/test_published.py",
    "improve/test_toolchains.py",
    "improve/test_improve.py",
    "test_real.py",
    "test_docs.py",
    "engine/test_kernels.py",
    "improve/test_secrets.py",
    "server/test_llama.py",
    "runtime/test_store.py",
    "improve/test_guards.py",
    "bench/test_running.py",
    "engine/test_loading.py",
    "tasks/test_programs.py",
    "viewer/test_page.py",
    "release/test_frozen.py",
    "engine/test_prepared.py",
    "engine/test_exactness.py",
    "cli/test_solve.py",
    "train/test_judging.py",
    "release/test_stored_runs.py",
    "server/test_faults.py",
    "train/test_labels.py",
]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(LONGEST)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))
    gc.freeze()  # or each full collection of garbage would walk through all of torch and transformers


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test sees the user's keys, servers, model or store."""
    for name in list(os.environ):
        theirs = name.startswith(("THINKTREE_", "OPENAI_", "AZURE_OPENAI_")) or name.endswith("_API_KEY")
        if theirs and name != "THINKTREE_CACHE":
            monkeypatch.delenv(name)
    monkeypatch.setenv("THINKTREE_STORE", str(tmp_path / "store.db"))
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # in a check, where ours would take seconds to load
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("gpu"):
        report.outcome, report.longrepr = "failed", f"In CI a skipped test is a failure: {report.longrepr}"
    return report


@pytest.fixture
def platform(request, monkeypatch):
    """The name of the one sandbox platform that a test has: see `platforms.on`."""
    import platforms

    platforms.choose(request.param, monkeypatch)
    return request.param
