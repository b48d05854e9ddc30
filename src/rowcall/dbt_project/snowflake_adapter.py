"""What Rowcall uses of dbt-snowflake's Python: its ways to sign in, and the method that sends its statements."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from rowcall.core.errors import SettingsError
from rowcall.core.extras import require_extra


def sign_in_arguments(profile: Mapping[str, Any]) -> dict[str, Any]:
    """Has dbt work out the connector's arguments for a profile's way to sign in, such as a fresh OAuth token."""
    require_extra("Snowflake", "snowflake", "dbt.adapters.snowflake")
    from dbt.adapters.snowflake.connections import SnowflakeCredentials

    try:
        arguments = SnowflakeCredentials.from_dict({"schema": "", **profile}).auth_args()
    except Exception as error:  # Its message may quote a secret.
        raise SettingsError(
            f"dbt cannot sign in to Snowflake with the `profile` in rowcall.yml ({type(error).__name__}). "
            "Check its key and passphrase, or whether its token has expired."
        ) from None
    return {name: value for name, value in arguments.items() if name != "reuse_connections"}


@contextmanager
def before_each_statement(check: Callable[[], None]) -> Iterator[None]:
    """Calls `check` before each statement that dbt sends. If it raises, the statement is not sent."""
    require_extra("Snowflake", "snowflake", "dbt.adapters.snowflake")
    from dbt.adapters.snowflake.connections import SnowflakeConnectionManager

    add_query = SnowflakeConnectionManager.add_query

    def add_checked_query(*arguments: Any, **options: Any) -> Any:
        check()
        return add_query(*arguments, **options)

    with patch.object(SnowflakeConnectionManager, "add_query", add_checked_query):
        yield
