"""COPY INTO from an external stage.

Snowflake's own CSV reader rounds numbers, pads short rows and numbers records rather than lines. So each line is
copied whole, and SQL splits it and says whether it is sound.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import pyarrow as pa

from rowcall.core.names import FILE, LINE, MODIFIED, ROW_ID
from rowcall.warehouse.external_stage import Copied, CopiedLines, LineFormat, Member, Parsed, StoredRows
from rowcall.warehouse.interface import Loading
from rowcall.warehouse.snowflake.dialect import literal, quote
from rowcall.warehouse.spool import Spool

_WHOLE_LINES = (
    "type = csv field_delimiter = none field_optionally_enclosed_by = none escape_unenclosed_field = none"
    " null_if = () encoding = 'UTF8'"
)


@contextmanager
def copy_lines(db: Loading, stage: str, paths: Sequence[str]) -> Iterator[CopiedLines]:
    """The table is new, so Snowflake's memory of files that it has loaded skips none."""
    with db.scratch_table("(object varchar, modified timestamp_ntz, place bigint, line varchar)") as table:
        for compression, is_packed in (("none", False), ("gzip", True)):
            if some := [path for path in paths if path.lower().endswith(".gz") == is_packed]:
                db.execute(
                    f"copy into {table} from (select metadata$filename, metadata$file_last_modified,"
                    f" metadata$file_row_number, $1 from @{stage}) files = ({', '.join(map(literal, some))})"
                    f" file_format = ({_WHOLE_LINES} compression = {compression}) on_error = skip_file"
                )
        yield _Lines(db, table)


class _Lines(CopiedLines):
    def __init__(self, db: Loading, table: str) -> None:
        self._db, self._table = db, table

    def files(self, first_lines: int) -> dict[str, Copied]:
        rows = self._db.rows(
            "select object, max(modified), max_by(line, place), count(*), sum(octet_length(line))"
            f" from {self._table} group by object"
            " having count(line) = max(place) and min(place) = 1 and count(distinct modified) = 1"
        )
        starts = defaultdict(list)
        for key, line in self._db.rows(
            f"select object, line from {self._table} where place <= {first_lines} order by place"
        ):
            starts[key].append(line)
        return {key: Copied(modified, starts[key], last, lines, int(size)) for key, modified, last, lines, size in rows}

    @contextmanager
    def parse(self, layout: LineFormat, members: Sequence[Member]) -> Iterator[Parsed]:
        db, file = self._db, quote(FILE)
        # No column of a file has `__` in its name.
        about = [{"__object": m.key, FILE: m.path, MODIFIED: m.modified, **m.path_values} for m in members]
        kinds = dict.fromkeys(about[0], "text") | {MODIFIED: "timestamp"}
        with (
            db.temp_table(Spool(pa.Table.from_pylist(about)), kinds) as files,
            db.scratch_table(f"as {self._typed(layout, files)}") as table,
        ):
            counts = db.rows(f"select {file}, count(*), count_if(not __is_sound) from {table} group by {file}")
            clean = {path: count for path, count, unsound in counts if not unsound}
            if clean and len(clean) < len(counts):
                db.execute(f"delete from {table} where {file} in (select {file} from {table} where not __is_sound)")
            yield Parsed(StoredRows(table, sum(clean.values())), clean)

    def _typed(self, layout: LineFormat, files: str) -> str:
        texts = [f"{_field(layout, place)} as {quote(name)}" for place, name in enumerate(layout.fields, 1)]
        split = (
            f"select f.*, l.place as {quote(LINE)}, {_is_row(layout)} as __is_row, {', '.join(texts)}"
            f" from {self._table} as l inner join {files} as f on f.__object = l.object where l.place > 1"
        )
        values, checks = {name: f"t.{quote(name)}" for name in layout.columns}, ["t.__is_row"]
        checks += [f"trim({values[name]}, {literal(_blanks())}) <> ''" for name in layout.key]
        checks.append(f"not ({_is_name(layout, layout.fields[0])} and {_is_name(layout, layout.fields[-1])})")
        for name, spelling in layout.spellings.items():
            text = values[name]
            values[name] = self._db.cast(f"rtrim({text}, 'Z')", layout.columns[name], or_null=True)
            checks.append(f"({text} is null or (regexp_like({text}, '{spelling}') and {values[name]} is not null))")
        if layout.needs_row_id:
            values[ROW_ID] = _row_id({name: self._db.as_text(values[name], layout.columns[name]) for name in values})
        values |= {name: f"t.{quote(name)}" for name in (FILE, LINE, MODIFIED)}
        select = ", ".join(f"{value} as {quote(name)}" for name, value in values.items())
        return f"select {select}, coalesce({' and '.join(checks)}, false) as __is_sound from ({split}) as t"


def _field_pattern(layout: LineFormat) -> str:
    """A field, with the delimiter after it."""
    return f'("([^"]|"")*"|[^"{layout.delimiter}]*)[{layout.delimiter}]'


def _is_row(layout: LineFormat) -> str:
    delimiter, fields = literal(layout.delimiter), f"({_field_pattern(layout)}){{{len(layout.fields)}}}"
    nothing = literal(f'{layout.delimiter}" \t')
    doubts = "".join(f" and not contains({delimiter} || l.line || {delimiter}, {literal(t)})" for t in layout.doubtful)
    return (
        f"(regexp_like(l.line || {delimiter}, {literal(fields)}) and trim(l.line, {nothing}) <> ''"
        f" and not contains(l.line, chr(13)) and not contains(l.line, chr(0)){doubts})"
    )


def _is_name(layout: LineFormat, field: str) -> str:
    around = literal('\ufeff" ')
    return f"lower(trim(coalesce(t.{quote(field)}, ''), {around})) in ({', '.join(map(literal, layout.header))})"


def _field(layout: LineFormat, place: int) -> str:
    """Only a line that has a quote pays for a regular expression."""
    delimiter = literal(layout.delimiter)
    found = f"regexp_substr(l.line || {delimiter}, {literal(_field_pattern(layout))}, 1, {place})"
    unquoted = f"""replace(substr({found}, 2, length({found}) - 3), '""', '"')"""
    if layout.quoted_empty_is_null:
        unquoted = f"nullif({unquoted}, '')"
    return (
        f"""case when not contains(l.line, '"') then nullif(split_part(l.line, {delimiter}, {place}), '')"""
        f""" when left({found}, 1) = '"' then {unquoted} else nullif(rtrim({found}, {delimiter}), '') end"""
    )


def _row_id(texts: dict[str, str]) -> str:
    """The same as `with_row_ids` gives."""
    parts = [f"coalesce(md5({literal(f'{name}=')} || {texts[name]}), '')" for name in sorted(texts)]
    digest = f"md5({' || '.join(parts)})"
    return f"{digest} || '-' || row_number() over (partition by {digest} order by t.{quote(LINE)})"


@cache
def _blanks() -> str:
    """A key of nothing but these is empty."""
    return "".join(filter(str.isspace, map(chr, range(0x10000))))
