"""What Snowflake does and fakesnow does not, as Snowflake's documentation describes it.

This runs inside the emulator's process. Each function in BRIDGES takes the statements that match its pattern, and
gives back SQL that fakesnow can run. Those in RULES come before them, and refuse what Snowflake would.
"""

import asyncio
import gzip
import re
import threading
from functools import cache

import duckdb
import sqlglot
from sqlglot import exp

from tests.support.snowflake_account import NAME, Account, database_of, home_of, key_of

DONE = "select 'Statement executed successfully.' as status"
RULES, BRIDGES = [], []


class Changed(Exception):
    """A bridge has carried out an UPDATE itself, and changed this many rows."""


class Database:
    """What the emulator knows of a database besides its tables."""

    def __init__(self):
        self.public_key = None
        self.statements = []
        self.faults = []
        self.answers = []
        self.stages = {}
        self.large = []
        """Names of tables, of which the information schema says that they have a billion rows."""
        self.parameters = {}
        """Those that the account sets otherwise than Snowflake's defaults."""
        self.account = Account()
        self.has_long_values = self.refuses_uploads = self.omits_precisions = False
        self.lease_lock = threading.Lock()


class Visit:
    """One session."""

    def __init__(self, connection, database, tag, role, warehouse, user="ADMIN"):
        self.connection, self.database, self.tag = connection, database, tag
        self.account, self.role, self.user = database.account, role, user
        self.home, self.warehouse = home_of(connection.database), warehouse
        self.database_key = ("DATABASE", connection.database)
        """The database that it signed in to. Creating a schema in another makes that the current one."""
        self.schema = None
        """The current one, as in a key."""
        self.on_success = []
        """What to do once the current statement has run."""
        self.on_commit = []
        self.turn = asyncio.Lock()
        """A session's statements share one connection of DuckDB's."""
        self.duck = connection._duck_conn
        self.temporary = set()
        self.in_transaction = False
        self.lease_update = None
        """A connection in which this session's transaction has changed the lease, and so holds its lock."""

    @property
    def has_database(self):
        return self.account.has(self.role, "USAGE", self.database_key)

    @property
    def has_warehouse(self):
        return self.account.has(self.role, "USAGE", ("WAREHOUSE", self.warehouse))

    def duck_name(self, key):
        return ".".join(f'"{part}"' for part in (*database_of(key[1], self.home), *key[2:]))

    def columns(self, key):
        """A table's, with DuckDB's types."""
        return {name: kind for name, kind, *_ in self.duck.execute(f"describe {self.duck_name(key)}").fetchall()}

    def database_key_of(self, key):
        return "DATABASE", database_of(key[1], self.home)[0]

    def end_transaction(self, *, commits):
        actions, self.on_commit, self.in_transaction = self.on_commit, [], False
        for action in actions if commits else ():
            action()
        if side := self.lease_update:
            self.lease_update = None
            side.execute("commit" if commits else "rollback")
            side.close()
            self.database.lease_lock.release()

    def close(self):
        if self.in_transaction:
            self.duck.rollback()
        self.end_transaction(commits=False)
        for table in self.temporary:
            self.duck.execute(f"drop table if exists {table}")
            self.account.pop(key_of("TABLE", table), None)


def bridge(pattern):
    return lambda function: BRIDGES.append((re.compile(pattern, re.IGNORECASE | re.DOTALL), function))


def rule(pattern, *, is_first=False):
    place = 0 if is_first else len(RULES)
    return lambda function: RULES.insert(place, (re.compile(pattern, re.IGNORECASE | re.DOTALL), function))


def values(columns, rows, *, case=str.upper):
    """A query that gives these rows of text."""

    def select(row):
        texts = [
            "null" if value is None else "'" + value.replace("\\", "\\\\").replace("'", "''") + "'" for value in row
        ]
        return "select " + ", ".join(f'cast({t} as varchar) as "{c}"' for t, c in zip(texts, names, strict=True))

    names = case(columns).split()
    return " union all ".join(map(select, rows)) or f"{select([None] * len(names))} where false"


def bridged(visit, sql, parameters):
    visit.on_success = []
    if visit.in_transaction and re.match(r"(create|alter|drop|grant)\b", sql, re.IGNORECASE):  # DDL commits.
        visit.duck.commit()
        visit.end_transaction(commits=True)
    sql = _through(RULES, visit, sql, parameters)
    for pattern, replacement in visit.database.answers:
        sql = re.sub(pattern, replacement, sql, flags=re.IGNORECASE | re.DOTALL)
    return _through(BRIDGES, visit, sql, parameters)


def _through(functions, visit, sql, parameters):
    for pattern, function in functions:
        if match := pattern.search(sql):
            sql = function(visit, match, parameters) or sql
    return sql


def _without(match, replacement=""):
    return match.re.sub(replacement, match.string)


@cache
def _for_duckdb(sql):
    return sqlglot.transpile(sql.replace("sysdate()", "convert_timezone('UTC', now())"), "snowflake", "duckdb")[0]


@bridge(r"^update rowcall\.lease\b")
def _lease_is_read_committed(visit, match, parameters):
    """An UPDATE waits for the table's lock, sees all that is committed, and keeps the lock until its own commit."""
    if not visit.lease_update:
        visit.database.lease_lock.acquire()
        visit.lease_update = visit.duck.cursor().execute(f'use "{visit.database_key[1]}"; begin')
    try:
        [(count,)] = visit.lease_update.execute(_for_duckdb(match.string), parameters).fetchall()
    finally:
        if not visit.in_transaction:
            visit.end_transaction(commits=True)
    raise Changed(count)


@bridge(rf"^insert overwrite into ({NAME})")
def _insert_overwrite(visit, match, parameters):
    assert visit.in_transaction, "The emulator would show the empty table to readers."
    visit.duck.execute(f"delete from {visit.duck_name(key_of('TABLE', match[1]))}")
    return _without(match, r"insert into \1")


@bridge(r"^create (or replace )?temporary table\s+(\S+\.\S+)")
def _temporary_table_in_a_schema(visit, match, parameters):
    visit.temporary.add(match[2] if match[2].count(".") == 2 else f"{visit.database_key[1]}.{match[2]}")
    return _without(match, r"create \1table \2")


@bridge(r"^create (or replace )?temporary view\b")
def _temporary_view(visit, match, parameters):
    return _without(match, r"create \1view")


@bridge(r"^create .* copy grants")
def _copy_grants(visit, match, parameters):
    return match.string.replace(" copy grants", "")


@bridge(r"^(create .*table \S+) (clone|like) (\S+)$")
def _clone_a_table(visit, match, parameters):
    """DuckDB would look for the source in the new table's database."""
    return f"{match[1]} as select * from {visit.duck_name(key_of('TABLE', match[3]))} where {match[2] == 'clone'}"


@bridge(rf"^alter table ({NAME}) rename to ({NAME})")
def _move_a_table(visit, match, parameters):
    """fakesnow would leave it in its schema."""
    old, new = (key_of("TABLE", name) for name in match.groups())
    if len(new) < 3 or old[1] == new[1]:
        return None
    visit.duck.execute(f"create table {visit.duck_name(new)} as from {visit.duck_name(old)}")
    return f"drop table {match[1]}"


def _copy_schema(visit, origin, copy):
    """A view's query is bound when it is read, as on Snowflake."""
    duck, place = visit.duck, database_of(origin, visit.home)
    old, new = (visit.duck_name(("SCHEMA", name)) for name in (origin, copy))
    duck.execute(f'use {old}; use "{visit.database_key[1]}".main')
    duck.execute(f"create schema {new}")
    where = "where database_name = ? and schema_name = ?"
    for (table,) in duck.execute(f"select table_name from duckdb_tables() {where}", place).fetchall():
        duck.execute(f'create table {new}."{table}" as from {old}."{table}"')
    views = f"select view_name, sql from duckdb_views() {where} order by view_oid"
    return [
        re.sub(rf"\ACREATE VIEW {NAME}", lambda _, name=name: f'create view {new}."{name}"', sql)
        for name, sql in duck.execute(views, place).fetchall()
    ]


def _make_views(visit, statements):
    """DuckDB makes none before what it reads is there. One that stays broken is made as a view that fails."""
    while statements:
        left = []
        for sql in statements:
            try:
                visit.duck.execute(sql)
            except duckdb.Error:
                left.append(sql)
        if left == statements:
            left = [f"{re.match(rf'create view {NAME}', sql)[0]} as select error('broken') as broken" for sql in left]
        statements = left


@bridge(r"^create (?:transient )?schema (\S+) clone (\S+)")
def _clone_schema(visit, match, parameters):
    _make_views(visit, _copy_schema(visit, key_of("SCHEMA", match[2])[1], key_of("SCHEMA", match[1])[1]))
    return DONE


@bridge(r"^alter schema (\S+) (swap with|rename to) (\S+)")
def _rename_schema(visit, match, parameters):
    one, other = key_of("SCHEMA", match[1])[1], key_of("SCHEMA", match[3])[1]
    between = f"{one}_BETWEEN"
    pairs = [(one, between), (other, one), (between, other)] if match[2] == "swap with" else [(one, other)]
    views = {}
    for old, new in pairs:
        names = [visit.duck_name(("SCHEMA", name)) for name in (old, new)]
        views[new] = _copy_schema(visit, old, new) + [sql.replace(*names, 1) for sql in views.pop(old, [])]
        visit.duck.execute(f"drop schema {names[0]} cascade")
    _make_views(visit, [sql for statements in views.values() for sql in statements])
    return DONE


@bridge(r"^select is_role_in_session\('(.*)'\)")
def _is_role_in_session(visit, match, parameters):
    return f"select {match[1] in visit.account.roles(visit.role)}"


@bridge(r"\bcurrent_(role|warehouse|database)\(\)")
def _context(visit, match, parameters):
    context = {
        "role": f"'{visit.role}'",
        "warehouse": f"'{visit.warehouse}'" if visit.has_warehouse else "null",
        "database": "current_database()" if visit.has_database else "null",
    }
    return _without(match, lambda call: context[call[1].lower()])


@bridge(r"\bcurrent_(version|account|account_name|organization_name|user)\(\)")
def _about_the_account(visit, match, parameters):
    known = {"version": "0.0", "account": "XY12345", "account_name": "EMULATOR", "organization_name": "ACME"}
    return _without(match, lambda call: f"'{known.get(call[1].lower(), visit.user)}'")


@bridge(r"(parse_json\([^()]*(?:\([^()]*\))?), 'd'\)")
def _json_with_repeated_keys(visit, match, parameters):
    return _without(match, r"\1)")


@bridge(r"\bto_timestamp_ntz\(([\w.]+), 0\)")
def _seconds_since_the_epoch(visit, match, parameters):
    """Snowflake gives UTC, and fakesnow the session's zone."""
    return _without(match, r"dateadd(second, \1, cast('1970-01-01' as timestamp_ntz))")


@bridge(r"\boctet_length\(")
def _bytes_of_text(visit, match, parameters):
    return _without(match, "strlen(")


@bridge(r"\bdecimal\(38,0\)")
def _all_38_digits(visit, match, parameters):
    """fakesnow would make a 64-bit integer of it."""
    return _without(match, "decimal(38)")


@bridge(r"\bto_number\((left\(md5\(.*?), '(X+)'\)")
def _number_in_hexadecimal(visit, match, parameters):
    """fakesnow would also sum them as floats. DuckDB reads no more than 16 digits at once."""

    def number(call):
        low = f"cast('0x' || right({call[1]}, 15) as bigint)"
        high = f"cast(cast('0x' || left({call[1]}, {len(call[2]) - 15}) as bigint) as decimal(38))"
        return f"cast({high} * {16**15} + {low} as decimal(38))" if len(call[2]) > 15 else low

    return re.sub(r"sum\((h|case when metadata.*? end)\)", r"sum(cast(\1 as decimal(38)))", _without(match, number))


@bridge(r"^alter session\b")
def _alter_session(visit, match, parameters):
    return DONE


@bridge(r"^copy into (\S+) from \(select metadata\$filename.* from @([^/)]+)/?\) files = \((.*)\) file_format = (.*)")
def _copy_lines_from_an_external_stage(visit, match, parameters):
    """Each line as one field, with the file's name, time and row number. A file with an error is skipped."""
    if (stage := visit.database.stages.get(match[2].upper())) is None:  # It has no bucket, and so no file.
        return DONE
    for path in sqlglot.parse_one(f"select {match[3]}", read="snowflake").find_all(exp.Literal):
        try:
            key, modified, content = stage(path.name)
            text = (gzip.decompress(content) if "compression = gzip" in match[4] else content).decode("utf-8-sig")
        except (KeyError, ValueError, OSError, EOFError):
            continue
        lines = re.split(r"\r?\n", re.sub(r"\r?\n\Z", "", text)) if text else []
        if lines and all(lines):  # A blank line is an error.
            visit.duck.execute(
                f"insert into {match[1]} select ?, ?, unnest(range(1, ?)), unnest(?)",
                [key, modified, len(lines) + 1, lines],
            )
    return DONE
