"""`rowcall check --trial` takes a small pipeline through every command that writes."""

from pathlib import Path

import pytest

from rowcall.operations.trial.run import run_trial
from tests.support.second_grammar import refused, shapes

pytestmark = pytest.mark.databricks


def test_the_trial_passes_and_leaves_nothing_with_statements_that_a_second_grammar_takes(project, workspace, stand_in):
    project.configure(targets={"local": workspace.target})
    assert {result.subject: result.problems for result in run_trial(project.settings) if result.problems} == {}
    assert [name for name in stand_in.unity.catalogs if "_trial_" in name] == []
    files = [*Path(workspace.lakehouse["url"]).rglob("*"), *(stand_in.folder / "Volumes").rglob("*")]
    assert list(filter(Path.is_file, files)) == []
    own = [sql for sql in stand_in.statements if '"app": "dbt"' not in sql]
    assert [sql for sql in own if "kim@" in sql] == []  # The history of queries would keep what was erased.
    assert refused(shapes(own), "databricks") == {}
