"""What Rowcall uses of dbt-databricks' Python: its ways to sign in."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from rowcall.core.errors import SettingsError


def connection_arguments(output: Mapping[str, Any]) -> dict[str, Any]:
    """Has dbt work out the connector's arguments for a profile's output. They renew an OAuth token by themselves."""
    from dbt.adapters.databricks.credentials import DatabricksCredentials
    from dbt.adapters.databricks.handle import SqlUtils

    try:
        credentials = DatabricksCredentials.from_dict(DatabricksCredentials.translate_aliases(deepcopy(dict(output))))
        (manager := credentials.authenticate()).header_factory()
        return dict(SqlUtils.prepare_connection_arguments(credentials, manager, credentials.http_path))
    except Exception as error:  # Its message may quote a secret.
        raise SettingsError(
            f"Cannot sign in to {output['host']} ({type(error).__name__}). Check `host`, and `token` or `client_id` "
            "and `client_secret`."
        ) from None
