"""`rowcall check --trial` takes a small pipeline through every command that writes."""

import pytest

from rowcall.operations.trial.run import run_trial

pytestmark = pytest.mark.databricks


def test_the_trial_passes_and_leaves_nothing(project, workspace, stand_in):
    project.configure(targets={"local": workspace.target})
    results = list(run_trial(project.settings))
    assert [(result.subject, result.problems) for result in results if result.problems] == []
