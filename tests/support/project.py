"""A project in a temporary folder, driven through the engine or through the command."""

import json
import re
import time
from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from rowcall.config.read import read_project
from rowcall.ledger.connect import open_warehouse
from rowcall.scaffold.template import create_project
from rowcall.sources.files.load import load_files
from rowcall.transform.build import build
from rowcall.transform.request import BuildRequest
from tests.support import forks

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the real data sets are not in ../shared/data")


def rowcall(*arguments, cwd, exits=0):
    done = forks.python("-m", "rowcall", *arguments, cwd=cwd)
    assert done.returncode == exits, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def seeds(count):
    """`make test` takes the first."""
    return [pytest.param(seed, marks=[pytest.mark.slow] if seed else []) for seed in range(count)]


def eventually(condition, seconds=120):
    """The condition's first true value. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.2)
    return value


class TestProject:
    __test__ = False

    def __init__(self, root, *, examples=False):
        self.root = root
        if not (root / "rowcall.yml").exists():
            create_project(root, examples=examples)

    @property
    def settings(self):
        return read_project(start=self.root)

    @property
    def without_sources(self):
        return read_project(start=self.root, needs_sources=False)

    @property
    def warehouse(self):
        return open_warehouse(self.settings)

    def configure(self, **sections):
        """Replaces whole sections of rowcall.yml, in one step, since a process that is to be killed calls it too."""
        path, new = self.root / "rowcall.yml", self.root / "rowcall.yml.new"
        new.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | sections, sort_keys=False))
        new.replace(path)

    def write(self, path, content):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(content.encode() if isinstance(content, str) else content)

    def load(self, source, **options):
        return load_files(self.settings, source, **options)

    def build(self, **options):
        asked = {field.name: options.pop(field.name) for field in fields(BuildRequest) if field.name in options}
        return build(self.settings, BuildRequest(**asked), **options)

    def rows(self, sql):
        """What it writes counts as another program's."""
        is_query = re.match(r"[\s(]*(select|from|with|describe|show)\b", sql, re.IGNORECASE)
        warehouse = self.warehouse
        with warehouse.read() if is_query else warehouse.write_by_hand() as db:
            return db.rows(sql)

    def value(self, sql):
        return self.rows(sql)[0][0]

    def cli(self, *arguments, exits=0):
        return rowcall(*arguments, cwd=self.root, exits=exits)

    def cli_json(self, *arguments, exits=0):
        return json.loads(self.cli(*arguments, "--json", exits=exits).stdout)
