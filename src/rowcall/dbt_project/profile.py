"""Keeps secrets out of the profile that is written for dbt."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rowcall.config.profile import Place, is_secret, map_values, variable_name


@dataclass(frozen=True)
class DbtProfile:
    """A dbt output. Secrets stand in it as `env_var` calls, with their values in `environment`."""

    output: Mapping[str, Any]
    environment: Mapping[str, str]


def without_secrets(output: Mapping[str, Any]) -> DbtProfile:
    environment = {}

    def hide(place: Place, value: Any) -> Any:
        if not isinstance(value, str) or not is_secret(place, value):
            return value
        variable = variable_name("DBT_ENV_SECRET", output["type"], *place)
        environment[variable] = value
        return f"{{{{ env_var('{variable}') }}}}"

    return DbtProfile(map_values(dict(output), hide), environment)
