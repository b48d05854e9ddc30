"""The baseline: dagster-dbt materializes a project's assets, in one process and from a manifest that is ready.

The argument selects assets, as in `m0*` for that model and all downstream.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dagster import AssetExecutionContext, DagsterInstance, materialize
from dagster_dbt import DbtCliResource, dbt_assets


@dbt_assets(manifest=Path("target", "manifest.json"))
def models(context: AssetExecutionContext, dbt: DbtCliResource) -> Iterator[Any]:
    yield from dbt.cli(["build"], context=context).stream()


(home := Path("dagster").resolve()).mkdir(exist_ok=True)
dbt = DbtCliResource(project_dir=".", profiles_dir=".", dbt_executable=str(Path(sys.executable).with_name("dbt")))
instance = DagsterInstance.local_temp(str(home), overrides={"telemetry": {"enabled": False}})
result = materialize([models], resources={"dbt": dbt}, instance=instance, selection=sys.argv[1])
print(f"{len(result.get_asset_materialization_events())} models")
