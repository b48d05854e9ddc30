"""A dbt project of a team's own, as it stands before Rowcall comes."""

import os
from pathlib import Path

from tests.support import forks


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def contents(folder, but=()):
    """Of every file in the folder, other than those whose names start with one of `but`."""
    names = (Path(parent, name).relative_to(folder) for parent, _, names in os.walk(folder) for name in names)
    return {str(name): (folder / name).read_bytes() for name in names if not str(name).startswith(tuple(but))}


def plain_dbt(folder, *arguments):
    done = forks.python("-c", "from dbt.cli.main import cli; cli()", *arguments, cwd=folder)
    assert done.returncode == 0, done.stdout + done.stderr
