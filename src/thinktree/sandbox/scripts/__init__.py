"""Scripts that run in processes of their own. They import nothing of thinktree, so they start quickly anywhere."""

from pathlib import Path


def path(name: str) -> Path:
    return Path(__file__).with_name(f"{name}.py")


def text(name: str) -> str:
    """For a sandbox, in which our files are out of reach."""
    return path(name).read_text(encoding="utf-8")
