"""The code of earlier releases, from the repository's history. A conftest imports the fixtures."""

import compileall
import subprocess
from pathlib import Path

import pytest

from tests.support import forks
from tests.support.project import TestProject


class Release:
    def __init__(self, folder):
        self._source = folder / "src"

    def python(self, script, cwd):
        check = f"import rowcall; assert rowcall.__file__.startswith({str(self._source)!r})\n"
        done = forks.python("-c", check + script, cwd=cwd, PYTHONPATH=str(self._source))
        assert done.returncode == 0, done.stdout + done.stderr

    def init(self, root):
        self.python(f"from rowcall.cli.app import app; app(['init', {root.name!r}, '--empty'])", root.parent)
        return TestProject(root)


def _release(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=Path(__file__).parents[2], capture_output=True)
    if archive.returncode:
        pytest.skip(f"it needs a clone that has the commit {commit}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    compileall.compile_dir(folder / "src", quiet=1)  # Imports may be told to write no bytecode.
    return Release(folder)


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """0.1.0, whose ledger has format 1."""
    return _release("d0d2620", tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="session")
def released_0_2(tmp_path_factory):
    """0.2.0, whose ledger has format 11."""
    return _release("504042f", tmp_path_factory.mktemp("released"))
