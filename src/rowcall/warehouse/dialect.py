"""How a warehouse spells what the warehouses do not spell alike. Each method returns SQL, and runs none."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from datetime import datetime
from typing import ClassVar

from rowcall.core.column_types import MAX_PRECISION, ColumnType, decimal_size
from rowcall.core.names import quoted

DIGEST_BITS = 80
"""The size of a row's digest. The sum of any table's digests then fits a number of 38 digits."""
HASH_DIGITS = 15
"""The hexadecimal digits of an MD5 that `Dialect.hash_number` takes. So many fit a 64-bit integer."""

Columns = Mapping[str, str]
"""The warehouse's own types, by the names as they are stored. `Sql.query_types` gives them."""


class Dialect(ABC):
    dialect: ClassVar[str]
    """sqlglot's name for this warehouse's SQL."""
    quote_mark: ClassVar[str] = '"'

    def identifier(self, name: str) -> str:
        """SQL for a name, spelled just as it is."""
        return quoted(name, self.quote_mark)

    @abstractmethod
    def quote(self, name: str) -> str:
        """SQL for a lower-case name, such that the same name unquoted also finds it, if the warehouse allows it."""

    @abstractmethod
    def literal(self, text: str) -> str:
        """SQL for a text, for the places that take no parameter."""

    @abstractmethod
    def type_sql(self, column_type: ColumnType) -> str: ...

    @abstractmethod
    def cast(self, expression: str, column_type: ColumnType, *, or_null: bool = False) -> str:
        """SQL that converts a value. With `or_null`, it takes text and gives NULL where that fails."""

    def cast_leniently(self, expression: str, sql_type: str) -> str:
        """SQL that converts a value of any type, and gives NULL where that fails if the warehouse has a way to."""
        return f"cast({expression} as {sql_type})"

    def as_text(self, expression: str, column_type: ColumnType) -> str:
        """SQL for a value of that type as text, in a form that `cast` reads back."""
        return self.cast(expression, "text")

    def from_text(self, text: str, column_type: ColumnType) -> str:
        """SQL that reads a text as a value of that type, and fails where it cannot."""
        return self.cast(text, column_type)

    def in_utc(self, time: str) -> str:
        """SQL for a date or time as a timestamp in UTC. One without a zone is read as dbt's batches read it."""
        return self.cast(time, "timestamp")

    def with_zone(self, time: str, column_type: ColumnType) -> str:
        """SQL for a date or time as a `timestamptz`. One without a zone is in the zone of dbt's snapshots."""
        return self.cast(time, "timestamptz")

    def is_among(self, values: Mapping[str, ColumnType], query: str) -> str:
        """SQL for `(values) in (query)` that may also stand under OR or outside WHERE. The query is not correlated."""
        return f"(({', '.join(values)}) in ({query}))"

    def without_ending(self, text: str, character: str) -> str:
        """SQL for a text without all of this character at its end."""
        return f"rtrim({text}, {self.literal(character)})"

    def update_from(self, table: str, assignment: str, rows: str, condition: str) -> str:
        """A statement that sets a column in those rows of a table, as `t`, that match one of a query's, as `n`."""
        return f"update {table} as t set {assignment} from ({rows}) as n where {condition}"

    def timestamp(self, time: datetime) -> str:
        """SQL for a time in UTC."""
        return self.cast(f"'{time}'", "timestamp")

    def same_type(self, one: ColumnType, other: ColumnType) -> bool:
        """Whether they are stored alike, so that `columns` cannot tell them apart."""
        return one == other

    @abstractmethod
    def uncollated(self, text: str) -> str:
        """SQL for a text that equals only the very same text, whatever collation its column has."""

    @abstractmethod
    def add_microseconds(self, time: str, count: str) -> str:
        """SQL for a later timestamp."""

    @abstractmethod
    def row_digest(self, columns: Columns, *, ignores_nulls: bool = False) -> str:
        """SQL for a row's digest, as an integer. The module `row_digest` has the recipe.

        With `ignores_nulls`, a column that is added at the end changes no row's digest until the row has a value in it.
        """


class LoadingDialect(Dialect):
    """What only loading, verifying, enriching and exporting need."""

    @abstractmethod
    def epoch_seconds(self, time: str) -> str:
        """SQL for the whole seconds since 1970, or NULL for an infinite time."""

    @abstractmethod
    def length(self, value: str, *, is_binary: bool) -> str:
        """SQL for about how many bytes a text or a binary value has."""

    @abstractmethod
    def byte_length(self, text: str) -> str:
        """SQL for how many bytes a text has in UTF-8."""

    @abstractmethod
    def json_text(self, document: str, name: str) -> str:
        """SQL for a member of a JSON object that is given as text. `name` is a plain word, and null gives NULL."""

    @abstractmethod
    def vector(self, numbers: str, dimensions: int) -> str:
        """SQL for a vector of 32-bit floats, from a JSON list that is given as text."""

    @abstractmethod
    def sha256(self, text: str) -> str:
        """SQL for the hash of a text's UTF-8, in lower-case hexadecimal."""

    @abstractmethod
    def hash_number(self, text: str) -> str:
        """SQL for the first HASH_DIGITS of a text's MD5, as an integer."""

    @abstractmethod
    def hash_in_order(self, text: str, order: str) -> str:
        """SQL for an aggregate: the MD5 of all the texts, one after the other."""

    def exact_text(self, value: str, kind: ColumnType) -> str:
        """SQL for a value as Postgres spells it, so that both can compute one checksum. Only NULL gives NULL.

        No two values of a type have the same spelling. Where Postgres spells a value in another way, a checksum differs
        though the rows do not, so a checksum that differs only says which rows to compare.
        An adapter adds binary values and floats, and whichever dates and times `as_text` spells otherwise.
        """
        match kind:
            case "text":
                return value
            case "boolean":
                return f"case when {value} then 't' when not {value} then 'f' end"
            case "time":
                return self.cast(f"datediff('microsecond', cast('00:00:00' as time), {value})", "text")
        if (size := decimal_size(kind)) and size[0] == size[1] < MAX_PRECISION:  # DuckDB would leave out the 0 of 0.5.
            return self.cast(self.cast(value, f"decimal({size[0] + 1},{size[1]})"), "text")
        return self.as_text(value, kind)


def exact_float(value: str, *, in_halves: bool = False) -> str:
    """Every bit of a float, as a whole number and a power of two. Postgres takes the same SQL.

    No two systems print floats alike. Snowflake does not print all of their digits, nor promise to convert them all to
    an integer, so there the number is converted `in_halves`.
    """
    two = "cast(2 as double precision)"
    exponent = f"greatest(-1022, least(1023, floor(ln(abs({value})) / ln({two}) + 0.5)))"
    scaled = f"{value} / power({two}, {exponent})"
    digits = f"cast({scaled} * power({two}, 54) as bigint)"
    if in_halves:
        half = 2**27
        upper = f"floor({scaled} * {half})"
        digits = f"cast({upper} as bigint) * {half} + cast(({scaled} * {half} - {upper}) * {half} as bigint)"
    words = ("0", "NaN", "inf", "-inf")
    special = " ".join(f"when {value} = cast('{word}' as double precision) then '{word}'" for word in words)
    return f"case {special} else cast({digits} as varchar) || 'p' || cast(cast({exponent} as bigint) as varchar) end"


def with_schemas(sql: str, schemas: Mapping[str, str], unquoted: Callable[[str], str]) -> str:
    """Renames each of these schemas where a dot follows it. `unquoted` spells the new name if the old has no quotes.

    It goes by the text and not by tokens, since `{{ this }}` and `ref()` also put names into strings.
    """

    def rename(match: re.Match[str]) -> str:
        schema = schemas[match[2].lower()]
        return quoted(schema, match[1]) if match[1] else unquoted(schema)

    return re.sub(rf'(["`]?)\b({"|".join(schemas)})\1(?=\.)', rename, sql, flags=re.IGNORECASE) if schemas else sql
