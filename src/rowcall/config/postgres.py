"""Settings of a Postgres source, and of a source that another tool loads."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, ByteSize, Field, SecretStr

from rowcall.config.base import Duration, RawSchema, SourceSettings
from rowcall.config.masking import MaskSettings
from rowcall.core.names import raw_schema, snake_case

URL_PREFIXES = ("postgres://", "postgresql://")


class PostgresTable(MaskSettings):
    history: bool | None = None
    """Keep every version of its rows in `<table>__history`. By default, as the source says."""
    expect_every: Duration = None
    """The table is overdue when it does not change for this long, such as `1d`."""


class PostgresSource(SourceSettings):
    url: Annotated[SecretStr | None, BeforeValidator(lambda value: value or None)]
    """`postgresql://...`. Empty switches the source off."""
    schemas: tuple[str, ...] = ("public",)
    schema_name: Annotated[RawSchema | dict[str, RawSchema] | None, Field(alias="schema")] = None
    """The warehouse's schema for the tables of `public`; by default `raw_<source>`. Those of any other schema go to
    `<this>_<schema>`. A mapping, such as `{public: app, sales: app_sales}`, names one for each."""
    tables: dict[str, Annotated[PostgresTable, BeforeValidator(lambda value: value or {})]] = {}
    """Only these tables, as `table` or `schema.table`. By default, all in `schemas`."""
    history: bool = False
    """Keep every version of each table's rows in `<table>__history`."""
    allow_unbounded_wal: bool = False
    """Create a slot even though the server's `max_slot_wal_keep_size` is unlimited."""
    max_retained_wal: ByteSize = ByteSize(2_000_000_000)
    """A slot that keeps more WAL, such as `2GB`, or half of the server's own limit, needs attention."""

    @property
    def kind(self) -> Literal["postgres"]:
        return "postgres"

    @property
    def is_on(self) -> bool:
        return self.url is not None

    @property
    def has_history(self) -> bool:
        return self.history or any(table.history for table in self.tables.values())

    @property
    def has_hashes(self) -> bool:
        return any(table.hash_columns for table in self.tables.values())

    @property
    def all_schemas(self) -> list[str]:
        return [*self.schemas, *(name.partition(".")[0] for name in self.tables if "." in name)]

    def raw_schema(self, source: str, schema: str = "public") -> str:
        """Where the tables of a Postgres schema go. `source` is this one's name."""
        given = self.schema_name
        if isinstance(given, dict) and schema in given:
            return given[schema]
        start = given if isinstance(given, str) else raw_schema(source)
        return start if schema == "public" else f"{start}_{snake_case(schema)}"

    def selects(self, schema: str, table: str) -> bool:
        is_named = not self.tables or table in self.tables
        return f"{schema}.{table}" in self.tables or (schema in self.schemas and is_named)

    def table(self, schema: str, table: str) -> PostgresTable:
        """Where both spellings name it, the columns that either excludes or hashes are excluded or hashed."""
        named = [self.tables[name] for name in (f"{schema}.{table}", table) if name in self.tables]
        excluded = tuple(column for settings in named for column in settings.exclude_columns)
        hashed = tuple(column for settings in named for column in settings.hash_columns)
        history = next((settings.history for settings in named if settings.history is not None), self.history)
        both = {"exclude_columns": excluded, "hash_columns": hashed, "history": history}
        return (named[0] if named else PostgresTable()).model_copy(update=both)


class ExternalSource(SourceSettings):
    is_loaded_by_rowcall: ClassVar[bool] = False

    external: Literal[True]
    """Another tool, such as Fivetran, loads the tables. Rowcall builds when they change."""
    schemas: tuple[str, ...] = ()
    """The warehouse's schemas that hold them. By default, `raw_<source>` and `raw_<source>_<anything>`."""

    @property
    def kind(self) -> Literal["external"]:
        return "external"

    @property
    def is_on(self) -> bool:
        return True
