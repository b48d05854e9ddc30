from tests.support.snowflake import snowflake  # noqa: F401
