"""Settings of a target's warehouse."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, SecretStr, field_validator, model_validator

from rowcall.config.base import Duration, OptionalText, Settings
from rowcall.core.names import LEDGER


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
        for name in ("settings", "config_options"):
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
        return self.database.strip('"').lower()

    @model_validator(mode="after")
    def _encrypted_unless_local(self) -> Self:
        if self.protocol == "http" and self.host not in ("localhost", "127.0.0.1"):
            raise ValueError("`protocol: http` would send credentials in the clear; it needs `host: localhost`")
        return self
