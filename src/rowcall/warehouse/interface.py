"""What a warehouse must do, by role. Everything else sends it SQL that every warehouse accepts.

`Sql` runs statements in a `Dialect`. `Loading` adds what raw tables and the ledger need, and `Session` what a build
needs. The two may be different databases: a `Warehouse` hands out sessions where dbt builds, and its `landing` those
that load. A session's own `landing` is the way from the one to the other.

DDL commits an open transaction on Snowflake, so methods that run DDL refuse to be called inside
one, on every warehouse.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import pyarrow as pa

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.names import VERSION_SCHEMA, folded_name
from rowcall.core.relation import Relation
from rowcall.dbt_project.profile import DbtProfile
from rowcall.warehouse.damage import Salvage
from rowcall.warehouse.dialect import Dialect, LoadingDialect
from rowcall.warehouse.external_stage import CopiedLines
from rowcall.warehouse.sandbox import Sandboxes
from rowcall.warehouse.scratch import Scratch
from rowcall.warehouse.spool import Spool

Parameters = Sequence[object]
LARGE_TABLE_ROWS = 100_000
"""From this size on, a remote warehouse's table is not read whole for a small change."""


class WarehouseError(RowcallError):
    """A statement failed. `detail` is the warehouse's own message, which can quote a row's value."""


@dataclass(frozen=True)
class Capabilities:
    """What a warehouse can do. Code outside an adapter asks for these, and never which warehouse it is."""

    readers_file: bool = False
    """Readers get a file of their own, because a writer keeps them out of the warehouse's."""
    exact_copies: bool = False
    """No policy can hide or mask rows, so a copy reads exactly as its origin does."""
    external_stages: bool = False
    """The warehouse can read files from a bucket by itself."""
    cortex: bool = False
    """The warehouse has the functions of Snowflake Cortex, which ask a language model."""
    functions_beside_views: bool = False
    """A view looks in its own schema for a function whose name has none."""
    star_replace: bool = True
    """A query can say `* REPLACE`, and not only `* EXCEPT`."""
    is_remote: bool = False
    """Each statement is a round trip, so fewer and larger commits pay."""
    separate_landing: bool = False
    """Another database holds the ledger and the raw and enriched tables. Those reach this one as Delta tables, which
    it only reads, and a transaction covers that other database alone."""


@dataclass(frozen=True)
class CatalogEntry:
    is_view: bool
    change_token: str | None
    """While it stays the same, no other program has changed the table's rows or the view's text. None if the warehouse
    cannot tell. It may also change for no reason, and need not change with what Rowcall itself writes."""
    is_costly: bool = False
    """Whether reading all its rows is dearer than a build that turns out to change nothing."""


@dataclass(frozen=True)
class Placement:
    """What to put at a name."""

    target: Relation
    rows: Relation | None
    """The table or view whose rows it gets, as a table: a working copy, which lies in the target's database, or what
    `Session.create_version` made in the warehouse's own. None makes the view that `definition` describes."""
    definition: str | None = None
    """What `Session.describe` gave, or None for a plain table."""
    checksum: str | None = None
    """The checksum of `rows`."""
    target_checksum: str | None = None
    """What the target is thought to have. Given both, the warehouse may write only the rows that differ."""
    keeps_identity: bool = False
    """Whether plain dbt changes it in place, so that others may rely on its staying the same table."""


@dataclass(frozen=True)
class DeltaBase:
    """Says that a table is a later state of one that is kept, and that the order of its rows does not count."""

    last: Relation
    last_checksum: str
    checksum: str
    row_count: int
    key: Collection[str] = ()
    """Columns that a changed row probably keeps, in lower case. It only helps to find the changes."""


@dataclass(frozen=True)
class Published:
    """What readers have at an address."""

    address: Relation
    rows: Relation | None
    """What `Session.create_version` made. None for a view, and for whatever else is known only at its address."""
    definition: str | None
    checksum: str
    """The checksum of `rows`. Without them, any word that changes when its rows may have."""
    grows: bool = False
    """Whether its next version is likely to differ in a few rows only."""
    is_unchecked: bool = False
    """Whether it is a view that may now show rows which have not passed. The readers' file then keeps those it has."""


@dataclass(frozen=True)
class ExportColumn:
    """How a column is read with only the types that Delta and Spark have."""

    name: str
    """In lower case."""
    sql: str
    type: pa.DataType
    misfit: str | None = None
    """A condition on a value that `type` cannot hold. If a row meets it, the column is read as `wider`."""
    wider: "ExportColumn | None" = None

    @property
    def order(self) -> Literal["time", "number"] | None:
        """What rows can be sorted by in it."""
        if pa.types.is_timestamp(self.type) or pa.types.is_date(self.type):
            return "time"
        return "number" if self.type == pa.int64() else None


@dataclass
class Purge:
    """Sentences on what a purge has removed from the warehouse's storage, and on what it could not."""

    done: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)


class Sql(Dialect):
    """One connection. Parameters are written `?`; timestamps without a zone are UTC."""

    capabilities: ClassVar[Capabilities]
    in_transaction = False

    @abstractmethod
    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        """Runs a statement, and returns the number of rows that it changed."""

    @abstractmethod
    def rows(self, sql: str, parameters: Parameters = ()) -> list[tuple[Any, ...]]: ...

    @abstractmethod
    def arrow(self, sql: str, parameters: Parameters = ()) -> pa.Table:
        """A query's result, with lower-case column names."""

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first value of the first row, or None when there is no row."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    @property
    @abstractmethod
    def landing(self) -> "Loading":
        """The session, under the same lock, in which the ledger is read and raw and enriched tables are written."""

    def cached(self, table: str) -> "Loading":
        """Gives the quickest place for a statement that names only this table of the ledger.

        A remote warehouse may keep the table in memory. The statement is part of this session's transaction either way.
        """
        return self.landing

    def fetch(self, table: Relation, columns: Collection[str] = ()) -> Relation:
        """Gives a table of the `landing` with this one's rows. If `columns` are named, it may lack the others."""
        return table

    def computing_as(self, compute: str | None) -> AbstractContextManager[None]:
        """Runs the block's statements on the compute that a model names, such as a Snowflake warehouse."""
        return nullcontext()

    def ddl(self, sql: str) -> None:
        self.require_no_transaction()
        self.execute(sql)

    @abstractmethod
    def scratch_table(self, definition: str) -> AbstractContextManager[str]:
        """Makes a table of this session's own for the length of the block. `definition` follows its name. Runs DDL."""

    @abstractmethod
    def temp_table(self, rows: Spool, columns: Mapping[str, ColumnType]) -> AbstractContextManager[str]:
        """Makes rows readable by SQL for the length of the block, and gives what can follow FROM.

        The relation has exactly `columns`, with those types. Runs DDL.
        """

    @abstractmethod
    def name(self, relation: Relation) -> str:
        """SQL for a table or view."""

    def own_database(self) -> str:
        """The name of the target's database, in lower case."""
        return str(self.value("select current_database()")).lower()

    def schema_name(self, relation: Relation) -> str:
        """SQL for the schema that it is in."""
        return self.name(replace(relation, name=""))

    def column(self, table: Relation, name: str) -> str:
        """SQL for one of the `columns` of a table that another tool made, in whatever letter case."""
        return self.quote(name)

    @abstractmethod
    def relations(self) -> set[Relation]:
        """Every table and view in the database."""

    @abstractmethod
    def catalog(
        self, databases: Collection[str] = (), watched: Collection[Relation] = ()
    ) -> dict[Relation, CatalogEntry]:
        """Every table and view in the target's database, and in those of `databases` that can be reached.

        A warehouse that must ask each table for its change token and its size asks only the `watched`.
        """

    def last_write(self, rows: str) -> str | None:
        """A token that changes with each write to a table, or to any that a view reads. None if there is none."""
        return None

    def unlisted(self, databases: Collection[str] = ()) -> set[Relation]:
        """What can be read as a table is and is not in the `catalog`, such as Snowflake's streams."""
        return set()

    @abstractmethod
    def columns(self, table: Relation) -> dict[str, ColumnType]:
        """In their order. Empty when the table does not exist."""

    def columns_of(self, tables: Collection[Relation]) -> dict[Relation, dict[str, ColumnType]]:
        """As `columns`, for many tables of the target's own database."""
        return {table: self.columns(table) for table in tables}

    def same_definitions(self, *, but_for: str = "") -> AbstractContextManager[None]:
        """Says that the block creates, alters and drops nothing outside that schema, so one catalog read will do."""
        return nullcontext()

    def required_columns(self, table: Relation) -> dict[str, ColumnType]:
        """Those of its `columns` that are NOT NULL."""
        query = (
            f"select lower(column_name) from {self.name(Relation('information_schema', 'columns', table.database))}"
            " where lower(table_schema) = ? and lower(table_name) = ? and is_nullable = 'NO'"
        )
        names = {name for (name,) in self.rows(query, [table.schema, table.name])}
        return {name: kind for name, kind in self.columns(table).items() if name in names} if names else {}

    @abstractmethod
    def query_types(self, rows: str) -> dict[str, str]:
        """The columns of what follows FROM, by their stored names, with the warehouse's own types as SQL."""

    def query_types_of(self, every: Sequence[str]) -> list[dict[str, str]]:
        """As `query_types`, for many tables."""
        return [self.query_types(rows) for rows in every]

    @abstractmethod
    def user_functions(self, names: Collection[str]) -> set[str]:
        """Those of these functions, in lower case, that may be a user's own and so may read a table."""

    @abstractmethod
    def checksum(self, rows: str) -> tuple[int, str]:
        """The number of rows in what follows FROM, and a checksum of its columns and its rows, in whatever order."""

    @abstractmethod
    def describe(self, relation: Relation, schemas: Mapping[str, str] | None = None, *, as_table: bool = False) -> str:
        """All of a table or view but its rows and its place, as text that only this adapter reads, also years later.

        It has what dbt or a hook may have set, unless that is copied with the rows: a view's query,
        constraints, indexes, comments, grants, and the letter case of its name. Equal relations give equal texts.
        `schemas` renames schemas in a view's query, in any database. Its keys are plain words that stand for nothing
        else. Give it, if only empty, for what Rowcall built: the grants of anything else are not a model's own.
        `as_table` describes a table that stands for a view.
        """

    def protected(self, tables: Collection[Relation], *, resolves_tags: bool = False) -> set[Relation]:
        """Those on which a policy may hide rows or values from some role. It takes one statement, unless it
        `resolves_tags` to leave out those that are known to mask nothing."""
        return set()

    def hiding_rows(self, tables: Collection[Relation]) -> set[Relation]:
        """Those of these `protected` tables that have, or may have, rows which this session cannot see."""
        return set()

    def enter_dbt_schema(self) -> None:
        """Gives names without a schema the meaning that they have for dbt. Call it before a user's own SQL."""

    def read_as_dbt(self) -> None:
        """Takes the time zone that models are built in, where a session does not begin with it."""

    def require_no_transaction(self) -> None:
        if self.in_transaction:
            raise RuntimeError("This would commit the open transaction on Snowflake.")

    def commit(self) -> None:
        self.execute("commit")

    def joined_transaction(self) -> AbstractContextManager[None]:
        """The open one, or else a new one."""
        return nullcontext() if self.in_transaction else self.transaction()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self.require_no_transaction()
        self.execute("begin")
        self.in_transaction = True
        try:
            yield
            self.commit()
        except BaseException:
            with suppress(RowcallError):  # A lost connection has rolled back already.
                self.execute("rollback")
            raise
        finally:
            self.in_transaction = False


class Loading(Sql, LoadingDialect):
    """Loads raw tables, and holds the ledger."""

    @property
    def landing(self) -> "Loading":
        return self

    @abstractmethod
    def insert(self, table: Relation, rows: Sequence[Mapping[str, object]]) -> None:
        """Adds plain rows with equal keys, such as ledger entries. Works inside a transaction."""

    @abstractmethod
    def batches(self, sql: str, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        """A query's result of any length, with these types and up to `size` rows at a time.

        Where the warehouse `is_remote`, the query has run on return, and its rows can be taken after the session.
        """

    @abstractmethod
    def export_columns(self, table: Relation) -> list[ExportColumn]:
        """How to export each column, as far as its type tells. It reads no row."""

    def column_sql(self, name: str, column_type: ColumnType) -> str:
        """SQL that defines a column of a raw table."""
        return f"{self.quote(name)} {self.type_sql(column_type)}"

    def make_room(self, table: Relation, rows: Spool, columns: Mapping[str, ColumnType]) -> None:
        """Lengthens the table's columns for these rows, or raises if a value is too long. Runs DDL."""

    @abstractmethod
    def rebuild(self, table: Relation, select: str) -> None:
        """Replaces a table with the result of a query on it, in one step. Runs DDL.

        It keeps its grants, policies and tags. Where it cannot, or they hide a part of it, this raises WarehouseError.
        """

    @abstractmethod
    def move(self, table: Relation, to: Relation) -> None:
        """Gives a table a name that is free, in one step and with its grants, policies and tags. Runs DDL."""

    def copy_lines(self, stage: str, paths: Sequence[str]) -> AbstractContextManager[CopiedLines]:
        """Reads text files from an external stage, where the warehouse has `external_stages`. Runs DDL."""
        raise NotImplementedError


class Session(Sql):
    """Works where dbt builds: it keeps versions of what was built, and publishes them."""

    def track_changes(self, table: Relation, checksum: str | None, key: Collection[str]) -> None:
        """Says that dbt is about to change in place a table with this checksum, so that it need not be read again."""

    def written_rows(self, table: Relation) -> str | None:
        """SQL for the rows that were added to a table or changed since `track_changes`, if the warehouse can tell."""
        return None

    def read_ahead(self, built: Collection[Relation], addresses: Collection[Relation]) -> None:
        """Says that these are about to be measured, kept and published, so that they can be read side by side."""

    def side_by_side(self) -> AbstractContextManager[None]:
        """In the block, versions of tables may be made at the same time. They are there, or fail, when it ends."""
        return nullcontext()

    @abstractmethod
    def create_version(self, copy: Relation, origin: Relation, since: DeltaBase | None = None) -> None:
        """Makes or replaces a table that nobody else reads, and its schema, with the rows of a table or view.

        It raises if a policy would hide any of them. The copy is as safe from a disaster as the origin. Runs DDL.
        With `since`, it may be a view that shares its storage with earlier copies, and can then only be read.
        """

    def version_storage(self) -> dict[Relation, set[Relation]]:
        """The copies that are views, each with the tables that hold its rows."""
        return {}

    def unshare_versions(self, copies: Collection[Relation]) -> None:
        """Makes these copies, and all that share storage with them, tables that share nothing. Runs DDL."""

    def redefine_versions(self) -> None:
        """Defines each copy that is a view anew, from the tables that hold its rows."""

    def edit_version(self, copy: Relation, edit: Callable[[Relation], None]) -> dict[Relation, tuple[int, str]]:
        """Changes the rows of a copy, and of all that share its storage. Gives the new `checksum` of each.

        `edit` is called with each table that stores their rows, and must go by a row's values alone.
        """
        edit(copy)
        return {copy: self.checksum(self.name(copy))}

    def prune_versions(self, copies: Collection[Relation]) -> None:
        """Drops all that `create_version` has made but these, and what they need. Runs DDL."""
        for table in sorted(self.relations().difference(copies)):
            if table.schema == VERSION_SCHEMA:
                self.ddl(f"drop table if exists {self.name(table)}")

    @abstractmethod
    def publish(self, placements: Sequence[Placement], dropped: Sequence[Relation] = (), *, together: bool) -> None:
        """Puts each in the place of whatever table or view has its name, and drops `dropped`. Runs DDL.

        A view comes after what it reads. Schemas are made where they are missing. All else in them stays as it is, and
        so do the grants, policies and tags of what is replaced, except for grants that came with an earlier definition
        and are not in this one. Each relation changes in one step. With `together`, readers see all of it or none of
        it, as far as the warehouse allows. It is safe to repeat.
        """

    def restore(self, placements: Sequence[Placement], dropped: Sequence[Relation] = ()) -> None:
        """As `publish`, for working copies. A foreign key of another table does not stand in its way."""
        self.publish(placements, dropped, together=False)

    def update_readers_file(self, published: Sequence[Published], *, anew: bool) -> list[str]:
        """Gives just these to the readers' file of a warehouse that has one. A view comes after what it reads.

        With `anew` no byte of an earlier state is left, and it gives the programs that still have one open.
        """
        raise NotImplementedError

    def register(self, tables: Mapping[Relation, str]) -> None:
        """With a `separate_landing`: makes these Delta tables readable, each given with its address. Runs DDL.

        Those that it has registered before, and that are not among them, are dropped. Their files stay.
        """
        raise NotImplementedError

    def transient_tables(self) -> set[Relation]:
        """Those that the warehouse could not bring back after a disaster, and that `make_permanent` can change."""
        return set()

    def make_permanent(self, table: Relation) -> None:
        """Rebuilds one of the `transient_tables` as it is. Runs DDL."""
        raise NotImplementedError


class WholeSession(Loading, Session):
    """A session on a database that has both roles."""


@dataclass(frozen=True)
class CachedTable:
    """A table of the ledger that a session may keep in memory."""

    definition: str
    key: str
    is_core: bool
    """Whether nearly every session reads it."""
    is_log: bool = False
    """Whether a session only adds rows to it."""


@dataclass(frozen=True)
class LedgerHooks:
    """All that an adapter knows of the ledger."""

    open: Callable[[WholeSession], None]
    """Creates or migrates it. Call it under the write lock."""
    is_current: Callable[[Sql, set[Relation]], bool]
    """Given the relations that exist, whether `open` would have nothing to write."""
    check_format: Callable[[Sql], object]
    """Raises if a later release has migrated it."""
    get_state: Callable[[Sql, str], str | None]
    set_state: Callable[[Sql, str, str], None]
    tables: Collection[Relation]
    cached: Mapping[str, CachedTable]


class Landing(Protocol):
    """Hands out the sessions that load. They share their lock with those of the `Warehouse`."""

    capabilities: ClassVar[Capabilities]

    def read(self) -> AbstractContextManager[Loading]: ...

    def write(self) -> AbstractContextManager[Loading]: ...


class Warehouse(ABC):
    """Hands out sessions, and looks after what lies beyond one: dbt's profile, sandboxes and the storage."""

    dialect: ClassVar[str]
    capabilities: ClassVar[Capabilities]

    @property
    def database(self) -> str:
        """The name that dbt gives the target's own database, in lower case."""
        return folded_name(str(self.dbt_profile().output["database"]))

    @property
    @abstractmethod
    def landing(self) -> Landing: ...

    @abstractmethod
    def read(self) -> AbstractContextManager[Session]:
        """A session for reading, beside other readers. The ledger exists in it."""

    @abstractmethod
    def write(self) -> AbstractContextManager[Session]:
        """A session that holds the warehouse's one write lock, after waiting for its turn.

        Do not open another session inside it: on DuckDB that would wait for this one.
        """

    def write_for_build(self) -> AbstractContextManager[Session]:
        """As `write`, for a session that is likely to read all of the ledger's small tables."""
        return self.write()

    def write_by_hand(self) -> AbstractContextManager[Session]:
        """As `write`, for a user's own statements. What they change counts as changed by another program."""
        return self.write()

    def sharing_reads(self) -> AbstractContextManager[None]:
        """Until something is written, the block's read sessions on this target may share what one of them has read."""
        return nullcontext()

    def delay(self) -> str | None:
        """Names the program that a run is now waiting for. It does not connect."""
        return None

    @abstractmethod
    def only_reads(self, sql: str) -> bool:
        """Whether a user's statements can change nothing, in the warehouse or outside it."""

    @abstractmethod
    def query(self, sql: str) -> pa.Table:
        """Runs a user's own statements that `only_reads`."""

    @abstractmethod
    def check(self) -> list[str]:
        """What would keep Rowcall from working here, each with how to mend it. Empty when all is well."""

    @abstractmethod
    def scratch(self) -> AbstractContextManager[Scratch]:
        """An empty warehouse of the same kind, for a trial. It is emptied again, and nothing of this one is touched."""

    @abstractmethod
    def dbt_profile(self) -> DbtProfile:
        """The same connection, for dbt."""

    @abstractmethod
    def lend_to_dbt(self, session: Session) -> AbstractContextManager[None]:
        """Lets dbt work under a write session's lock. The session rests until the block ends."""

    @property
    @abstractmethod
    def sandboxes(self) -> Sandboxes: ...

    @abstractmethod
    def purge(self, changed: Collection[Relation]) -> Purge:
        """Removes deleted rows from the storage, or says how long they stay there. Call it outside any session.

        `changed` are the tables that rows have left.
        """

    def storage_files(self) -> set[Path]:
        """The files on this machine whose content is known by reading the tables."""
        return set()

    def storage_copies(self) -> list[Path]:
        """The folders in which a repair has left, or had begun, a copy of the whole warehouse."""
        return []

    @abstractmethod
    def salvage(self, reconcile: Callable[[Session, Salvage], None]) -> Salvage | None:
        """Replaces damaged storage with what can be saved of it, once `reconcile` has seen that. None if sound."""
