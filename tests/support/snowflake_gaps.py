"""What Snowflake does and fakesnow does not, as Snowflake's documentation describes it.

This runs inside the emulator's process. Each function in BRIDGES takes the statements that match its pattern, and
gives back SQL that fakesnow can run.
"""

import gzip
import re
import threading
from collections import defaultdict
from copy import deepcopy

import sqlglot
from snowflake.connector.errors import ProgrammingError
from sqlglot import exp

DONE = "select 'Statement executed successfully.' as status"
BRIDGES = []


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
        self.grants = defaultdict(lambda: defaultdict(set))
        """By schema, then by table or None: the roles that may read it."""
        self.lease_lock = threading.Lock()


class Visit:
    """One session."""

    def __init__(self, connection, database, tag):
        self.connection, self.database, self.tag = connection, database, tag
        self.duck = connection._duck_conn
        self.temporary = set()
        self.in_transaction = self.locks_lease = False

    def end_transaction(self):
        self.in_transaction = False
        if self.locks_lease:
            self.locks_lease = False
            self.database.lease_lock.release()

    def close(self):
        if self.in_transaction:
            self.duck.rollback()
        self.end_transaction()
        for table in self.temporary:
            self.duck.execute(f"drop table if exists {table}")


def bridge(pattern):
    return lambda function: BRIDGES.append((re.compile(pattern, re.IGNORECASE | re.DOTALL), function))


def bridged(visit, sql, parameters):
    for pattern, function in BRIDGES:
        if match := pattern.search(sql):
            sql = function(visit, match, parameters) or sql
    return sql


def _name(identifier):
    identifier = identifier.rpartition(".")[2]
    return identifier[1:-1] if identifier.startswith('"') else identifier.upper()


def _without(match, replacement=""):
    return match.re.sub(replacement, match.string)


@bridge(r"^(create|alter|drop|grant)\b")
def _ddl_commits(visit, match, parameters):
    if visit.in_transaction:
        visit.duck.commit()
        visit.end_transaction()


@bridge(r"^update rowcall\.lease\b")
def _lease_is_read_committed(visit, match, parameters):
    """An UPDATE waits for the table's lock, sees all that is committed, and keeps the lock until its own commit."""
    if not visit.locks_lease:
        visit.database.lease_lock.acquire()
    try:
        with visit.duck.cursor() as side:
            side.execute(f'use "{visit.connection.database}"')
            sql = sqlglot.transpile(match.string.replace("sysdate()", "now()::timestamp_ntz"), "snowflake", "duckdb")
            [(count,)] = side.execute(sql[0], parameters).fetchall()
    finally:
        visit.locks_lease = visit.in_transaction
        if not visit.locks_lease:
            visit.database.lease_lock.release()
    raise Changed(count)


@bridge(r"^create (or replace )?temporary table\s+(\S+\.\S+)")
def _temporary_table_in_a_schema(visit, match, parameters):
    visit.temporary.add(match[2] if match[2].count(".") == 2 else f"{visit.connection.database}.{match[2]}")
    return _without(match, r"create \1table \2")


@bridge(r"^create (or replace )?temporary view\b")
def _temporary_view(visit, match, parameters):
    return _without(match, r"create \1view")


@bridge(r"^create (or replace )?(?:transient )?table\s+(\S+)\.(\S+)")
def _replacing_a_table_drops_its_grants(visit, match, parameters):
    if "copy grants" not in match.string:
        visit.database.grants[_name(match[2])].pop(_name(match[3]), None)
    return match.string.replace(" copy grants", "")


@bridge(r"^(create or replace .*table \S+) clone (\S+)$")
def _clone_over_a_table(visit, match, parameters):
    return f"{match[1]} as select * from {match[2]}"


@bridge(r"^grant \w+ on (?:schema (\S+)|table (\S+)\.(\S+)) to role (\S+)")
def _grant(visit, match, parameters):
    visit.database.grants[_name(match[1] or match[2])][match[3] and _name(match[3])].add(_name(match[4]))
    return DONE


@bridge(r"^show grants on (?:schema (\S+)|table (\S+)\.(\S+))")
def _show_grants(visit, match, parameters):
    roles = visit.database.grants[_name(match[1] or match[2])][match[3] and _name(match[3])]
    grants = [("OWNERSHIP", "ROWCALL"), *(("USAGE" if match[1] else "SELECT", role) for role in roles)]
    return " union all ".join(
        f"select '{what}' as privilege, 'ROLE' as granted_to, '{role}' as grantee_name" for what, role in grants
    )


def _copy_schema(visit, origin, copy):
    database = visit.connection.database
    visit.duck.execute(f'use "{database}"."{origin}"; use "{database}".main')
    visit.duck.execute(f'create schema "{copy}"')
    tables = "select table_name from duckdb_tables() where database_name = ? and schema_name = ?"
    for (table,) in visit.duck.execute(tables, [database, origin]).fetchall():
        visit.duck.execute(f'create table "{copy}"."{table}" as from "{origin}"."{table}"')
    visit.database.grants[copy] = deepcopy(visit.database.grants[origin])


@bridge(r"^create schema (\S+) clone (\S+)")
def _clone_schema(visit, match, parameters):
    """Its tables keep their grants, and the schema itself does not."""
    _copy_schema(visit, _name(match[2]), _name(match[1]))
    visit.database.grants[_name(match[1])].pop(None, None)
    return DONE


@bridge(r"^alter schema (\S+) (swap with|rename to) (\S+)")
def _rename_schema(visit, match, parameters):
    one, other = _name(match[1]), _name(match[3])
    pairs = [(one, "_BETWEEN"), (other, one), ("_BETWEEN", other)] if match[2] == "swap with" else [(one, other)]
    for old, new in pairs:
        _copy_schema(visit, old, new)
        visit.duck.execute(f'drop schema "{old}" cascade')
    return DONE


@bridge(r"\bfrom information_schema\.tables\b")
def _tables_include_views(visit, match, parameters):
    return _without(
        match,
        "from (select table_schema, table_name, table_type, 'NO' as is_dynamic, 'NO' as is_iceberg"
        " from memory.main.all_tables"
        " where table_catalog = current_database() and table_schema <> '_fs_information_schema')",
    )


@bridge(r"\bcurrent_(role|warehouse)\(\)")
def _context(visit, match, parameters):
    return _without(match, "'ROWCALL'")


@bridge(r"(parse_json\([^()]*(?:\([^()]*\))?), 'd'\)")
def _json_with_repeated_keys(visit, match, parameters):
    return _without(match, r"\1)")


@bridge(r"\boctet_length\(")
def _bytes_of_text(visit, match, parameters):
    return _without(match, "strlen(")


@bridge(r"\bdecimal\(38,0\)")
def _all_38_digits(visit, match, parameters):
    """fakesnow would make a 64-bit integer of it."""
    return _without(match, "decimal(38)")


@bridge(r"^alter session\b")
def _alter_session(visit, match, parameters):
    return DONE


@bridge(r"^copy into (\S+) from \(select metadata\$filename.* from @([^/)]+)/?\) files = \((.*)\) file_format = (.*)")
def _copy_lines_from_an_external_stage(visit, match, parameters):
    """Each line as one field, with the file's name, time and row number. A file with an error is skipped."""
    if (stage := visit.database.stages.get(match[2].upper())) is None:
        raise ProgrammingError(f"Stage '{match[2].upper()}' does not exist or not authorized.", 2003, "02000")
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
