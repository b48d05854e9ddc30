import pytest

from rowcall.core.errors import RowcallError


@pytest.mark.parametrize("name", ["get_dbt_event_msg", "_invoke_with_hooks", "_call_task", "run_task_in_thread"])
def test_a_method_of_prefect_dbt_that_has_gone_is_an_error(monkeypatch, name):
    from rowcall.prefect_internals import dbt_runner

    owner = dbt_runner.NodeTaskTracker if name == "run_task_in_thread" else dbt_runner.PrefectDbtRunner
    monkeypatch.delattr(next(base for base in owner.__mro__ if name in vars(base)), name)
    with pytest.raises(RowcallError, match=f"prefect-dbt .* has no {name}"):
        dbt_runner.run_layer_as_tasks(None)
