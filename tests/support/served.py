"""A project whose sources each feed a published mart, and a view of the runs on its Prefect server."""

import json
import sys

from tests.support.project import eventually

ROWCALL = [sys.executable, "-P", "-m", "rowcall"]
TABLE = {"t": {"files": "**/*.csv", "key": ["id"], "columns": {"id": "integer"}}}


def with_marts(project, sources):
    """Each source has the table `t`, whose ids are published as `live_<source>.ids_<source>`."""
    project.configure(sources=sources)
    listed = [{"name": name, "schema": f"raw_{name}", "tables": [{"name": "t"}]} for name in sources]
    project.write("dbt/models/sources.yml", json.dumps({"sources": listed}))
    for name in sources:
        sql = f"select id from {{{{ source('{name}', 't') }}}} where not _fivetran_deleted"
        project.write(f"dbt/models/marts/live_{name}/ids_{name}.sql", sql)


def published(project, source):
    with project.warehouse.read() as db:
        exists = any(relation.schema == f"live_{source}" for relation in db.relations())
        return sorted(id for (id,) in db.rows(f"select id from live_{source}.ids_{source}")) if exists else []


def triggered_runs(api):
    """The runs of deployments, without the sweeps that are only scheduled."""
    wanted = {"flow_runs": {"deployment_id": {"is_null_": False}}, "limit": 200}
    return [run for run in api.post("/flow_runs/filter", json=wanted).json() if not run["auto_scheduled"]]


def come_to_rest(api):
    """The runs, once none has begun or been under way for some seconds."""
    quiet = []

    def is_quiet():
        runs = triggered_runs(api)
        is_over = runs and all(run["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") for run in runs)
        quiet[:] = [*quiet, runs] if is_over and (not quiet or len(quiet[0]) == len(runs)) else []
        return len(quiet) > 12 and runs

    return eventually(is_quiet, 300)
