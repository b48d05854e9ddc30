"""The manual points only at what exists, and leaves out no command, option or setting."""

import json
import re

import pytest
import typer

from rowcall.cli.app import app
from rowcall.scaffold.template import template_root
from tests.support import forks

ROOT = template_root()
PAGES = sorted((ROOT / "docs").glob("*.md"))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [ROOT / "README.md", ROOT / "CHANGELOG.md", *PAGES], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target), file


def test_the_readme_names_every_page():
    assert [page.name for page in PAGES if f"(docs/{page.name})" not in (ROOT / "README.md").read_text()] == []


def test_commands_and_their_options_are_as_documented():
    documented = {}
    for row in re.findall(r"^\| (`rowcall .*?) \|", (ROOT / "docs/commands.md").read_text(), re.MULTILINE):
        for name, usage in re.findall(r"`rowcall ([\w-]+)(.*?)`", row):
            documented.setdefault(name, set()).update(re.findall(r"--[\w-]+", usage))
    assert documented == {
        name: {option for each in command.params for option in each.opts if option.startswith("--")} - {"--target"}
        for name, command in typer.main.get_command(app).commands.items()
    }


def test_every_setting_is_documented():
    schema = json.loads((ROOT / "rowcall.schema.json").read_text())
    settings = {name for part in (schema, *schema["$defs"].values()) for name in part.get("properties", ())}
    code = re.findall(r"```.*?```|`.*?`", "\n".join(page.read_text() for page in PAGES), re.DOTALL)
    assert settings - set(re.findall(r"\w+", " ".join(code))) == set()


def test_each_guarantee_names_a_test_that_ci_runs():
    named = set(re.findall(r"`(\S+\.py::\w+)`", (ROOT / "docs" / "guarantees.md").read_text()))
    assert len(named) > 20
    targets = " ".join(re.findall(r"^make (.*)", (ROOT / ".ci" / "run").read_text(), re.MULTILINE)).split()
    tiers = re.findall(r'^([\w-]+):.*\n(?:\t.*\n)*?\t.* -m "(.*)"', (ROOT / "Makefile").read_text(), re.MULTILINE)
    in_ci = " or ".join(f"({markers})" for target, markers in tiers if target in targets)
    assert in_ci
    apart = {test for test in named if test.startswith("databricks/")}  # Only their own environment collects these.
    assert "test-databricks" in targets
    for file, _, name in (test.partition("::") for test in apart):
        assert f"\n\n\ndef {name}(" in (ROOT / "tests" / file).read_text()  # It has no marker of its own.
    named -= apart
    files = sorted({f"tests/{test.partition('::')[0]}" for test in named})
    listed = forks.python("-m", "pytest", "--collect-only", "--assert=plain", "-q", "-m", in_ci, *files, cwd=ROOT)
    assert listed.returncode == 0, listed.stdout + listed.stderr
    assert named - set(re.findall(r"^tests/(\S+\.py::\w+)", listed.stdout, re.MULTILINE)) == set()


def test_each_step_from_a_file_to_a_reader_names_a_function_that_exists():
    steps = re.findall(r"^\| \d+ \| `(\S+)` `(?:\w+\.)?(\w+)`", (ROOT / "docs/architecture.md").read_text(), re.M)
    assert 5 < len(steps) <= 10
    assert [name for file, name in steps if f"def {name}(" not in (ROOT / "src/rowcall" / file).read_text()] == []
