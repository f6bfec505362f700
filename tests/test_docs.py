"""The manual's code runs, its links lead somewhere, and its reference is current."""

import re
import runpy
import tomllib
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

from conftest import ROOT
from steelyard.registry import registry

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_and_commands_run(page, cli, monkeypatch):
    for folder in ("examples", "tests"):
        Path(folder).symlink_to(ROOT / folder)
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if file := re.match(r"# (\S+\.\w+)\n", code):
            Path(file[1]).write_text(code)
            if package := re.match(r"(\w+/src)/(\w+)/", file[1]):  # in place of installing it
                monkeypatch.syspath_prepend(package[1])
                registry().add(package[2], partial(import_module, package[2]))
        elif language == "python":
            exec(code, names)
        elif language == "toml":
            assert tomllib.loads(code)
        elif language == "console":
            for line in re.findall(r"(?:^|uv run )steelyard (.*)", code, re.MULTILINE):
                done = cli(line)
                assert done.exit_code == 0, done.output
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / (target or page.name)
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_is_current():
    made = runpy.run_path(str(ROOT / "docs/reference.py"))
    assert made["PATH"].read_text(encoding="utf-8") == made["reference"]()
