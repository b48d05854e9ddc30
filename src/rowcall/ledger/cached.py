"""The tables of the ledger that a remote warehouse's session keeps in memory. None grows with the rows."""

CORE = {
    "state": "name",
    "source_tables": "table_name",
    "pauses": "name",
    "stamps": "name",
    "addresses": "address",
    "pipelines": "name",
    "freshness": "node_id",
    "enrichments": "name",
    "unloaded_files": "file",
}
"""Those that every run reads, each with a column that is never NULL, by which its changed rows are written."""
OF_BUILDS = {
    **dict.fromkeys(("nodes", "models", "findings", "baselines", "observations"), "node_id"),
    **dict.fromkeys(("versions", "publications"), "id"),
    "failures": "test_id",
}
"""The same for those that only a build with work reads."""
LOGS = {"builds": "finished_at"}
"""Those that a session only adds to, and so need not read."""
