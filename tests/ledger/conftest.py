from tests.support.postgres import own_postgres, postgres, postgres_cluster  # noqa: F401
from tests.support.released import released, released_0_2  # noqa: F401
from tests.support.snowflake import snowflake  # noqa: F401
