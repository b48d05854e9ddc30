"""Streams on tables. A stream gives the net change since it was made, or since a transaction that wrote last read it.

It is stale once the table at its address is another one. That is stricter than Snowflake, where a stream follows a
table that is swapped away, and then misses every later change at the address without a word.
"""

import re
from functools import partial

from snowflake.connector.errors import ProgrammingError

from tests.support.snowflake_account import NAME, Securable, database_of, key_of, parts
from tests.support.snowflake_gaps import DONE, rule, values

_READ = re.compile(rf"'(?:[^'\\]|\\.|'')*'|\b(from|join|using)\s+({NAME})", re.IGNORECASE)


def _is_stale(visit, stream):
    table, identity = stream.source
    return table not in visit.account or visit.account[table].identity != identity


def _advance(visit, stream):
    stream.offset = visit.duck.sql(f"from {visit.duck_name(stream.source[0])}").to_arrow_table()


def _changes(visit, key):
    """Gives a query for the stream's rows. An update shows as a DELETE and an INSERT."""
    visit.account.require(visit.role, "SELECT", key)
    stream = visit.account[key]
    if _is_stale(visit, stream):
        raise ProgrammingError(f"Base table '{stream.source[0][2]}' dropped, cannot read from stream '{key[2]}'", 91901)
    before, now = f"stream_{stream.identity}", visit.duck_name(stream.source[0])
    visit.duck.register(before, stream.offset)
    now, before = f"select * from {now}", f"select * from temp.main.{before}"
    return (
        f"""select *, 'INSERT' as "METADATA$ACTION" from ({now} except all {before})"""
        f""" union all select *, 'DELETE' from ({before} except all {now})"""
    )


@rule(rf"^create (or replace )?stream (if not exists )?({NAME}) on table ({NAME})")
def _create(visit, match, parameters):
    account, key, table = visit.account, key_of("STREAM", match[3]), key_of("TABLE", match[4])
    account.require(visit.role, "CREATE STREAM", ("SCHEMA", key[1]))
    account.require(visit.role, "SELECT", table)
    if key not in account or match[1]:
        account[key] = Securable(visit.role, source=(table, account[table].identity))
        _advance(visit, account[key])
    elif not match[2]:
        raise ProgrammingError(f"Object '{key[2]}' already exists.", 2002)
    return DONE


@rule(rf"^drop stream (if exists )?({NAME})")
def _drop(visit, match, parameters):
    if (key := key_of("STREAM", match[2])) in visit.account or not match[1]:
        visit.account.require(visit.role, "OWNERSHIP", key)
        del visit.account[key]
    return DONE


@rule(rf"^show streams(?: like '(\w+)')?(?: in (?:account|(database|schema)(?: ({NAME}))?))?$")
def _show(visit, match, parameters):
    name, kind, place = match.groups()
    rows = []
    for key, stream in list(visit.account.items()):
        if key[0] != "STREAM" or not visit.account.sees(visit.role, key) or (name and name.upper() != key[2]):
            continue
        (database, schema), table = database_of(key[1], visit.home), stream.source[0]
        if not place or (parts(place) == [database] if kind == "database" else key_of(kind, place)[1] == key[1]):
            source = ".".join((*database_of(table[1], visit.home), table[2]))
            rows.append((key[2], database, schema, source, str(_is_stale(visit, stream)).lower()))
    return values("name database_name schema_name table_name stale", rows, case=str.lower)


@rule(r"\bsystem\$stream_has_data\('([^']+)'\)")
def _has_data(visit, match, parameters):
    return match.re.sub(lambda call: f"exists ({_changes(visit, key_of('STREAM', call[1]))})", match.string)


@rule(r"\b(from|join|using)\b")
def _read(visit, match, parameters):
    def read(found):
        if (key := key_of("STREAM", found[2] or "")) not in visit.account:
            return found[0]
        if re.match(r"(insert|merge|update|delete|create\b[^(]*\btable)\b", match.string, re.IGNORECASE):
            advance = partial(_advance, visit, visit.account[key])
            visit.on_success.append(partial(visit.on_commit.append, advance) if visit.in_transaction else advance)
        return f"{found[1]} ({_changes(visit, key)})"

    return _READ.sub(read, match.string) if any(key[0] == "STREAM" for key in list(visit.account)) else None
