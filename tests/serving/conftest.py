from tests.support.postgres import postgres, postgres_cluster  # noqa: F401
from tests.support.snowflake import snowflake  # noqa: F401
