"""Holds docs/architecture.md against the source."""

import re
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "thinktree"
PAGE = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
PATH = re.compile(r"`([\w./]+(?:\.py|\.toml|/))`")
SECTIONS = {heading.strip("`"): body for heading, body in re.findall(r"(?ms)^#+ (.+?)\n(.*?)(?=^#+ [A-Z`]|\Z)", PAGE)}


def members(package):
    """Its modules, and its sub-packages as wholes."""
    modules = {file.name for file in package.glob("[!_]*.py")}
    return modules | {f"{file.parent.name}/" for file in package.glob("*/__init__.py")}


@pytest.mark.parametrize("heading", SECTIONS)
def test_every_path_on_the_page_exists(heading):
    """A path is written from the package whose section it is in, from the source, or from the repository."""
    folders = [SOURCE / heading, SOURCE, ROOT]
    paths = PATH.findall(SECTIONS[heading])
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


@pytest.mark.parametrize("name", sorted(members(SOURCE)))
def test_every_module_has_a_row(name):
    assert name in SECTIONS
    first_cells = re.findall(r"(?m)^\| (.+?) \|", SECTIONS[name])
    assert members(SOURCE / name) - set(PATH.findall(" ".join(first_cells))) == set()


def test_the_layers_are_those_that_import_linter_holds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    held = project["tool"]["importlinter"]["contracts"][0]["layers"]
    diagram = re.search(r"(?s)```text\n(.*?)```", SECTIONS["Layers"])[1]
    drawn = [line.split("   ")[0] for line in diagram.splitlines()]
    assert drawn == held
