"""SQL for the live rows of an input, each with the text that the model is asked about."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from rowcall.core.column_types import ColumnType
from rowcall.core.errors import RowcallError
from rowcall.core.names import DELETED
from rowcall.core.relation import Relation
from rowcall.enrich.inputs import InputTable
from rowcall.ledger.enrichments import Shape
from rowcall.warehouse.interface import Loading, Sql

_BLANKS = " \t\r\n\xa0"


@dataclass(frozen=True)
class Source:
    """One of the tables that an enrichment reads. Its SQL is for the landing, where the cache of answers is."""

    origin: Sql
    table: InputTable
    shape: Shape | None = None
    """Tells which of its columns are needed, if not all."""

    @property
    def db(self) -> Loading:
        return self.origin.landing

    @cached_property
    def _relation(self) -> Relation:
        needed = {*self.shape.columns, *self.shape.identity, DELETED} if self.shape else ()
        return self.origin.fetch(self.table.relation, needed)

    @cached_property
    def columns(self) -> Mapping[str, ColumnType]:
        return self.db.columns(self._relation)

    @property
    def live_rows(self) -> str:
        """SQL for what follows FROM."""
        live = f" where not coalesce({self.value(DELETED)}, false)" if DELETED in self.columns else ""
        return self.db.name(self._relation) + live

    def value(self, column: str) -> str:
        if column not in self.columns:
            every = ", ".join(self.origin.columns(self.table.relation) or self.columns)
            raise RowcallError(f"{self.table.name} has no column {column}. Its columns: {every}.")
        return self.db.quote(column)

    def text(self, column: str) -> str:
        return self.db.as_text(self.value(column), self.columns[column])


@dataclass(frozen=True)
class InputRows:
    source: Source
    shape: Shape

    @property
    def ids(self) -> list[str]:
        """The names in `sql` of the columns that tell the enriched table's rows apart."""
        return [f"id_{place}" for place in range(len(self.shape.identity))]

    @cached_property
    def sql(self) -> str:
        """Gives `ids`, `row_id`, `value_<n>`, `input` and `input_key`. A row can repeat.

        Where all values are blank the last two are NULL, and without a key the row is left out.
        """
        db, source, parts = self.source.db, self.source, self.shape.parts
        values = {column: f"value_{place}" for place, column in enumerate(self.shape.columns)}
        # Joined in SQL and never formatted, so nothing in a value has a meaning.
        pieces = (f"coalesce({values[p]}, '')" if place % 2 else db.literal(p) for place, p in enumerate(parts) if p)
        has_text = " or ".join(f"trim({value}, {db.literal(_BLANKS)}) <> ''" for value in values.values())
        texts = ", ".join(f"{source.text(column)} as {value}" for column, value in values.items())
        rows = f"select {self._ids_in(source)}, {texts} from {source.live_rows}"
        rows = f"select *, case when {has_text} then {' || '.join(pieces)} end as input from ({rows}) as live"
        rows = f"select *, md5(input) as input_key, {self.row_id} as row_id from ({rows}) as joined"
        return rows if self.shape.key else f"{rows} where input is not null"

    @cached_property
    def row_id(self) -> str:
        """SQL for the digest of the `ids`."""
        return self.source.db.row_digest(self._id_types)

    def beside(self, other: Source, more: Iterable[str] = ()) -> str:
        """SQL for another table's `row_id`, by which its rows find the input's, and for `more` of its values."""
        db = self.source.db
        if self.shape.key:
            pairs = zip(self.shape.key, self.ids, self._id_types.values(), strict=True)
            ids = ", ".join(f"{db.cast_leniently(other.value(name), kind)} as {id}" for name, id, kind in pairs)
        else:
            ids = self._ids_in(other)
        rows = f"select {', '.join([ids, *more])} from {other.live_rows}"
        return f"select *, {self.row_id} as row_id from ({rows}) as other"

    def require_key(self) -> None:
        """Raises unless each key has one input."""
        if not self.shape.key:
            return
        is_null = " or ".join(f"{id} is null" for id in self.ids)
        each_key = (
            f"select max(case when {is_null} then 1 else 0 end) as is_null, min(coalesce(input_key, '')) as one,"
            f" max(coalesce(input_key, '')) as other from ({self.sql}) as inputs group by row_id"
        )
        [(nulls, repeated)] = self.source.db.rows(
            f"select max(is_null), count(case when one <> other then 1 end) from ({each_key}) as each_key"
        )
        if nulls or repeated:
            what = "is NULL in some rows" if nulls else f"repeats with different inputs, for {repeated:,} of its values"
            raise RowcallError(f"its `key` ({', '.join(self.shape.key)}) {what} of {self.source.table.name}.")

    @cached_property
    def _id_types(self) -> dict[str, str]:
        return self.source.db.query_types(f"(select {self._ids_in(self.source)} from {self.source.live_rows}) as ids")

    def _ids_in(self, source: Source) -> str:
        read = source.value if self.shape.key else source.text
        return ", ".join(f"{read(column)} as {id}" for column, id in zip(self.shape.identity, self.ids, strict=True))
