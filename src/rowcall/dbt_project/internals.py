"""All of dbt's Python that this package relies on, beside the fields of the manifest. Little of it is public.

pyproject.toml holds dbt and its adapters to the versions that were tried. tests/dbt_project/test_internals.py fails if
a name here is gone or takes other parameters, or if the source imports a part of dbt that is not here.
"""

RELIED_ON: dict[str, str | None] = {
    # Running dbt: project.py, options.py and command_line.py
    "dbt.cli.main:dbtRunner": "manifest, callbacks",
    "dbt.cli.main:cli.commands": None,
    "dbt.cli:requires.parse_manifest": "runtime_config, write_perf_info, write, write_json, active_integrations",
    "dbt.contracts.graph.manifest:Manifest.expect": "self, unique_id",
    # Rendering a setting without starting dbt: files.py
    "dbt.config.renderer:ProfileRenderer.render_value": "self, value, keypath",
    "dbt_common.context:set_invocation_context": "env",
    "dbt_common.exceptions:DbtRuntimeError": None,
    # Seeing the project's own statements and look-ups: observer.py
    "dbt.context.providers:RuntimeDatabaseWrapper.__getattr__": "self, name",
    "dbt.adapters.factory:get_adapter_by_type": "adapter_type",
    "dbt.compilation:Compiler._compile_code": "self, node, manifest, extra_context",
    # Qualifying the functions of a view: view_functions.py
    "dbt.compilation:Compiler.compile_node": "self, node, manifest, extra_context, write, split_suffix",
    # Telling which settings of a model its adapter knows: layout.py
    "dbt.adapters.factory:get_config_class_by_name": "name",
    # Building the batch of a late row: layer.py
    "dbt.materializations.incremental.microbatch:MicrobatchBuilder.build_batches": "self, start, end",
    "dbt.materializations.incremental.microbatch:MicrobatchBuilder.offset_timestamp": "timestamp, batch_size, offset",
    "dbt.materializations.incremental.microbatch:MicrobatchBuilder.truncate_timestamp": "timestamp, batch_size",
    # Writing dbt's artifacts: artifacts.py
    "dbt.contracts.graph.manifest:Manifest.writable_manifest": "self",
    "dbt_common.invocation:get_invocation_id": "",
    # Making several invocations one run, whose hooks fire once: run_hooks.py
    "dbt:tracking.User": "cookie_dir",
    "dbt_common.invocation:reset_invocation_id": "",
    "dbt.cli:requires.reset_invocation_id": "",
    "dbt.adapters.factory:get_adapter": "config",
    "dbt.artifacts.resources.types:RunHookType.Start": None,
    "dbt.selected_resources:set_selected_resources": "selected_resources",
    "dbt.task.build:BuildTask.run": "self",
    "dbt.task.build:BuildTask.after_run": "self, adapter, results",
    "dbt.task.build:BuildTask.safe_run_hooks": "self, adapter, hook_type, extra_context",
    "dbt.task.build:BuildTask.get_result": "self, results, elapsed_time, generated_at",
    # Compiling dbt's own macros before served runs are forked: warm_up.py
    "dbt_common.clients.jinja:template_cache.get_node_template": "node",
    # Sharing a session's DuckDB instance with dbt: duckdb_adapter.py
    "dbt.adapters.duckdb:environments.create": "creds",
    "dbt.adapters.duckdb.connections:DuckDBConnectionManager.close_all_connections": "",
    "dbt.adapters.duckdb.credentials:DuckDBCredentials.translate_aliases": "kwargs, recurse",
    "dbt.adapters.duckdb.environments.local:LocalEnvironment": "credentials",
    "dbt.adapters.duckdb.environments.local:LocalEnvironment.initialize_db": "creds, plugins",
    "dbt.adapters.duckdb.environments.local:LocalEnvironment.close": "self",
    # Signing in to Snowflake, and holding dbt's statements to the lease: snowflake_adapter.py
    "dbt.adapters.snowflake.connections:SnowflakeCredentials.auth_args": "self",
    "dbt.adapters.snowflake.connections:SnowflakeConnectionManager.add_query": None,
    # Signing in to Databricks: databricks_adapter.py
    "dbt.adapters.databricks.credentials:DatabricksCredentials.authenticate": "self",
    "dbt.adapters.databricks.handle:SqlUtils.prepare_connection_arguments": (
        "creds, creds_manager, http_path, query_tags"
    ),
}
"""Each is MODULE:NAME, with the parameters that it takes, if Rowcall calls it or overrides it with fixed ones."""
