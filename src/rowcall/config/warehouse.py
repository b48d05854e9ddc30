"""Settings of a target's warehouse."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr, field_validator, model_validator

from rowcall.config.base import Duration, OptionalText, Settings
from rowcall.core.names import LEDGER, folded_name, snake_case


def _at_least_a_second(span: timedelta) -> timedelta:
    if span < timedelta(seconds=1):
        raise ValueError("write a duration of at least 1s")
    return span


OptionalSecret = Annotated[SecretStr | None, BeforeValidator(lambda value: value or None)]
Span = Annotated[timedelta, *get_args(Duration)[1:], AfterValidator(_at_least_a_second)]


class WarehouseSettings(Settings):
    """What every kind of warehouse takes."""

    default_min_interval: ClassVar[timedelta | None] = None
    dbt_default_schema: ClassVar[str | None] = None
    reads_the_lakehouse: ClassVar[bool] = False

    schema_name: Annotated[str, Field(alias="schema", min_length=1)] = "staging"
    """dbt's `target.schema`. By default `staging` in Rowcall's layout, and otherwise as in a dbt profile."""
    folder: Path = Path()
    """Where a relative `path` or `private_key_path` starts. By default, beside rowcall.yml."""
    profile: dict[str, Any] = Field(default={}, repr=False)
    """Any other settings of a dbt profile's output, such as DuckDB's `attach` or Snowflake's `query_tag`."""

    @model_validator(mode="after")
    def _each_setting_once(self) -> Self:
        if twice := [name for name in self.profile if name == "schema" or name in type(self).model_fields]:
            raise ValueError(f"write {twice[0]} beside `type`, not in `profile`")
        for name in ("settings", "config_options", "connection_parameters"):
            if not isinstance(self.profile.get(name) or {}, dict):
                raise ValueError(f"profile.{name} holds names with their values")
        return self


class DuckDBSettings(WarehouseSettings):
    dbt_default_schema: ClassVar[str | None] = "main"

    type: Literal["duckdb"]
    path: Path = Path(".rowcall/warehouse.duckdb")
    """The database file."""
    threads: PositiveInt = 2
    """How many models dbt builds at a time."""

    @property
    def file(self) -> Path | None:
        return self.folder / self.path.expanduser()

    @property
    def database_name(self) -> str:
        return self.path.stem

    @field_validator("path")
    @classmethod
    def _no_schema_name(cls, path: Path) -> Path:
        if path.stem.lower() in (LEDGER, "information_schema"):
            raise ValueError(f"DuckDB would confuse the file's name with the schema {path.stem}; rename the file")
        return path


class SnowflakeSettings(WarehouseSettings):
    # Each load wakes the warehouse for more than a minute, so a busy source would keep it running all month.
    default_min_interval: ClassVar[timedelta | None] = timedelta(minutes=15)

    type: Literal["snowflake"]
    credentials: OptionalText = None
    """The name of a Prefect SnowflakeCredentials block. It takes the place of account, user and key."""
    account: OptionalText = None
    """The account identifier, such as `myorg-myaccount`."""
    user: OptionalText = None
    private_key_path: OptionalText = None
    """The user's private key, as a PEM file."""
    private_key_passphrase: OptionalSecret = None
    password: OptionalSecret = None
    """A password or a programmatic access token, for a user without a key."""
    role: OptionalText = None
    """By default the block's role, or else the user's."""
    database: str = Field(min_length=1)
    warehouse: OptionalText = None
    """By default, the user's."""
    threads: PositiveInt = 4
    """How many models dbt builds at a time."""
    host: OptionalText = None
    """Where the account is reached, if not at its usual address."""
    port: int | None = None
    protocol: Literal["https", "http"] = "https"
    """`http` is for an emulator on this machine."""
    network_timeout: Span = timedelta(minutes=1)
    """How long a request is tried again when the network fails. It does not limit how long a query runs."""
    lease_timeout: Span = timedelta(minutes=5)
    """How long a worker that has died keeps the others from writing."""

    @property
    def file(self) -> Path | None:
        return None

    @property
    def database_name(self) -> str:
        return folded_name(self.database)

    @model_validator(mode="after")
    def _encrypted_unless_local(self) -> Self:
        if self.protocol == "http" and self.host not in ("localhost", "127.0.0.1"):
            raise ValueError("`protocol: http` would send credentials in the clear; it needs `host: localhost`")
        return self


class DatabricksSettings(WarehouseSettings):
    # Each build wakes the SQL warehouse, so a busy source would keep it running all month.
    default_min_interval: ClassVar[timedelta | None] = timedelta(minutes=15)
    reads_the_lakehouse: ClassVar[bool] = True

    type: Literal["databricks"]
    host: str = Field(min_length=1)
    """The workspace, such as `dbc-1.cloud.databricks.com`."""
    http_path: str = Field(min_length=1)
    """The SQL warehouse, such as `/sql/1.0/warehouses/abc`."""
    catalog: str = Field(min_length=1)
    """The catalog of Unity Catalog in which dbt builds."""
    token: OptionalSecret = None
    """A personal access token."""
    client_id: OptionalText = None
    """With `client_secret`, a service principal that signs in by OAuth."""
    client_secret: OptionalSecret = None
    path: Path | None = None
    """The DuckDB file that loads the raw tables and holds the ledger. By default .rowcall/landing_<catalog>.duckdb."""
    threads: PositiveInt = 4
    """How many models dbt builds at a time."""
    sees_all_rows: bool = False
    """Says that no row filter or column mask hides anything from Rowcall, which may then copy tables that have one."""

    @property
    def file(self) -> Path:
        default = Path(f".rowcall/landing_{snake_case(self.database_name)}.duckdb")
        return self.folder / self.path.expanduser() if self.path else default

    @property
    def database_name(self) -> str:
        return folded_name(self.catalog)

    @property
    def dbt_output(self) -> dict[str, Any]:
        """The same connection as an output of a dbt profile, with its secrets."""
        secrets = {"token": self.token, "client_secret": self.client_secret}
        return {
            **self.model_dump(
                include={"type", "host", "http_path", "catalog", "client_id", "threads"}, exclude_none=True
            ),
            **{name: secret.get_secret_value() for name, secret in secrets.items() if secret},
            **({"auth_type": "oauth"} if self.client_secret and not self.token else {}),
            "schema": self.schema_name,
            **self.profile,
            "connection_parameters": {"enable_telemetry": False, **(self.profile.get("connection_parameters") or {})},
        }

    @model_validator(mode="after")
    def _can_be_used(self) -> Self:
        if self.database_name == "hive_metastore":
            raise ValueError("Rowcall needs a catalog of Unity Catalog, which hive_metastore is not")
        if re.match(r"http://(?!(localhost|127\.0\.0\.1)(:|/|$))", self.host):
            raise ValueError("`http://` would send credentials in the clear; write the host alone")
        if not (self.token or self.client_id or self.profile.get("auth_type")):
            raise ValueError("give a `token`, or a service principal's `client_id` and `client_secret`")
        return self


AnyWarehouseSettings = DuckDBSettings | SnowflakeSettings | DatabricksSettings
