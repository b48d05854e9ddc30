"""Settings of a Postgres source, and of a source that another tool loads."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, SecretStr

from rowcall.config.base import Duration, Settings, SourceSettings


class PostgresTable(Settings):
    exclude_columns: tuple[str, ...] = ()
    """Columns that are never read or stored."""
    expect_every: Duration = None
    """The table is overdue when it does not change for this long, such as `1d`."""


class PostgresSource(SourceSettings):
    url: Annotated[SecretStr | None, BeforeValidator(lambda value: value or None)]
    """`postgresql://...`. Empty switches the source off."""
    schemas: tuple[str, ...] = ("public",)
    tables: dict[str, Annotated[PostgresTable, BeforeValidator(lambda value: value or {})]] = {}
    """Only these tables, as `table` or `schema.table`. By default, all in `schemas`."""
    allow_unbounded_wal: bool = False
    """Create a slot even though the server's `max_slot_wal_keep_size` is unlimited."""

    @property
    def kind(self) -> Literal["postgres"]:
        return "postgres"

    @property
    def is_on(self) -> bool:
        return self.url is not None


class ExternalSource(SourceSettings):
    external: Literal[True]
    """Another tool, such as Fivetran, loads the tables. Rowcall builds when they change."""

    @property
    def kind(self) -> Literal["external"]:
        return "external"

    @property
    def is_on(self) -> bool:
        return True
