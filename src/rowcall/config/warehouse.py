"""Settings of a target's warehouse."""

from pathlib import Path
from typing import Literal

from pydantic import SecretStr, field_validator

from rowcall.config.base import OptionalText, Settings
from rowcall.names import RESERVED_SCHEMAS


class DuckDBSettings(Settings):
    type: Literal["duckdb"]
    path: Path = Path(".rowcall/warehouse.duckdb")
    """The database file."""

    @field_validator("path")
    @classmethod
    def _no_schema_name(cls, path: Path) -> Path:
        if path.stem.lower() in RESERVED_SCHEMAS:
            raise ValueError(f"DuckDB would confuse the file's name with the schema {path.stem}; choose another")
        return path


class SnowflakeSettings(Settings):
    type: Literal["snowflake"]
    credentials: OptionalText = None
    """The name of a Prefect SnowflakeCredentials block."""
    account: OptionalText = None
    user: OptionalText = None
    private_key_path: OptionalText = None
    private_key_passphrase: SecretStr | None = None
    role: OptionalText = None
    database: str
    warehouse: str
