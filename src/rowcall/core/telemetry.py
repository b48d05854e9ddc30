"""Variables that keep the libraries from calling home."""

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "RUNTIME__DLTHUB_TELEMETRY": "false",
    "SNOWFLAKE_DISABLE_PLATFORM_DETECTION": "true",
}
"""Every command sets these, unless the user has."""

OFFLINE = NO_TELEMETRY | {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}
"""For the demo, the tests and the benchmarks. A real worker may get its credentials from that metadata."""
