"""The current schema, SQL functions, and what a name without a schema means.

It means the current schema, or in a view the view's own. A function that is not there is looked for in PUBLIC.
"""

import re

import sqlglot
from snowflake.connector.errors import ProgrammingError

from tests.support.snowflake_account import NAME, PART, Securable, database_of, key_of, not_found, parts
from tests.support.snowflake_gaps import DONE, rule, values

_SKIPPED = r"""'(?:[^'\\]|\\.|'')*'|--[^\n]*|/\*.*?\*/"""
_TABLE = re.compile(rf"{_SKIPPED}|\b(from|join|into|update|table|exists|using)\s+(?>({PART}))(?!\.)", re.I | re.S)
_CALL = re.compile(rf'{_SKIPPED}|(?<![\w$."])({PART})(?=\()', re.DOTALL)


def sign_in(visit, schema):
    key = key_of("SCHEMA", f'"{visit.database_key[1]}".{schema}')
    visit.schema = key[1] if visit.account.sees(visit.role, key) else None


@rule(rf"^create (?:or replace )?(?:transient )?schema (?:if not exists )?({NAME})", is_first=True)
def _a_new_schema_becomes_the_current_one(visit, match, parameters):
    visit.on_success.append(lambda: setattr(visit, "schema", key_of("SCHEMA", match[1])[1]))


@rule(rf"^use (schema|database) ({NAME})")
def _use(visit, match, parameters):
    if match[1].lower() == "database":
        sign_in(visit, "PUBLIC")
        return None
    visit.account.require(visit.role, None, key := key_of("SCHEMA", match[2]))
    visit.schema = key[1]
    return DONE


@rule(rf"^create (?:or replace )?function ({NAME})\((.*?)\) returns \w+ as \$\$(.*)\$\$")
def _create_function(visit, match, parameters):
    visit.account.require(visit.role, "CREATE FUNCTION", ("SCHEMA", (key := key_of("FUNCTION", match[1]))[1]))
    names = ", ".join(parameter.split()[0] for parameter in match[2].split(",") if parameter)
    body = sqlglot.transpile(match[3], "snowflake", "duckdb")[0]
    visit.duck.execute(f"create or replace macro {visit.duck_name(key)}({names}) as {body}")
    visit.account[key] = Securable(visit.role)
    return DONE


@rule(r"^show user functions in account")
def _show_functions(visit, match, parameters):
    keys = [key for key in list(visit.account) if key[0] == "FUNCTION" and visit.account.sees(visit.role, key)]
    rows = [(key[2], *database_of(key[1], visit.home)) for key in keys]
    return values("name catalog_name schema_name", rows, case=str.lower)


@rule(r"^(select|with|insert|update|delete|merge|truncate|create|drop|alter)\b(?! function)", is_first=True)
def _qualify(visit, match, parameters):
    account, sql = visit.account, match.string
    view = re.match(rf"create (?:or replace\s+)?(?:secure\s+)?view\s+({NAME})", sql, re.IGNORECASE)
    schema = key_of("TABLE", view[1])[1] if view else visit.schema
    new = re.match(rf"create (?:or replace\s+)?(?:transient\s+)?table\s+(?:if not exists\s+)?({NAME})", sql, re.I)
    is_new_here = new and len(parts(new[1])) == 1
    if is_new_here and ("SCHEMA", schema) not in account:
        raise ProgrammingError("Cannot perform CREATE TABLE. This session does not have a current schema.", 90106)

    def table(found):
        if not found[2]:
            return found[0]
        key = "TABLE", schema, parts(found[2])[0]
        is_table = (is_new_here and found.start(2) == new.start(1)) or (
            key in account and not re.search(rf"(with|,)\s*{re.escape(found[2])}\s+as\s*\(", sql, re.IGNORECASE)
        )
        return f"{found[1]} {visit.duck_name(key)}" if is_table else found[0]

    def call(found):
        if not (keys := [key for key in functions if found[1] and key[2] == parts(found[1])[0]]):
            return found[0]
        if not (key := next((key for each in (schema, "PUBLIC") for key in keys if key[1] == each), None)):
            raise not_found(("FUNCTION", keys[0][2]))
        return visit.duck_name(key).replace('"', "")

    functions = [key for key in list(account) if key[0] == "FUNCTION"]
    qualified = _TABLE.sub(table, sql) if schema else sql
    return _CALL.sub(call, qualified) if functions else qualified
