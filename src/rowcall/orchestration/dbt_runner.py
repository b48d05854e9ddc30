"""Runs a layer through prefect-dbt, which shows each dbt node as a task."""

from typing import Any

from prefect_dbt import PrefectDbtRunner, PrefectDbtSettings

from rowcall.transform.dbt_project import dbt_error
from rowcall.transform.layer import Layer, Outcomes, outcomes_of
from rowcall.warehouse.redact import without_values


class _DiscreetRunner(PrefectDbtRunner):  # type: ignore[misc]
    @staticmethod
    def get_dbt_event_msg(event: Any) -> str:
        """A warehouse's error can quote a row, and rows stay out of Prefect's logs."""
        return without_values(event.info.msg)


def run_layer_as_tasks(layer: Layer) -> Outcomes:
    dbt = layer.dbt
    settings = PrefectDbtSettings(project_dir=dbt.folder, profiles_dir=dbt.work_dir, target_path=dbt.target_dir)
    runner = _DiscreetRunner(settings=settings, raise_on_failure=False)
    try:
        result = runner.invoke([*layer.arguments, "--log-path", str(dbt.work_dir / "logs"), "--no-use-colors"])
    except ValueError as error:
        # Its message begins with the whole command line.
        raise dbt_error("build", ValueError(str(error).partition("': ")[2] or error)) from None
    return outcomes_of(result.result)
