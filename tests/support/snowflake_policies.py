"""Policies and tags in the emulator. Masking and row access act on what a query reads; other kinds are only kept.

A policy is written as on Snowflake: `create masking policy s.p as (v varchar) returns varchar -> ...`.
"""

import json
import re

from snowflake.connector.errors import ProgrammingError

from tests.support.snowflake_account import ACCOUNT, NAME, PART, POLICIES, Securable, key_of, not_found, parts, refused
from tests.support.snowflake_gaps import DONE, rule, values

_POLICY = "|".join(POLICIES)
_MASKING, _ROW_ACCESS = POLICIES[:2]
_FAMILIES = {"BIGINT": "NUMBER", "INTEGER": "NUMBER", "DECIMAL": "NUMBER", "DOUBLE": "FLOAT"}
_TEXT = "'((?:[^']|'')*)'"
_READ = re.compile(rf"'(?:[^'\\]|\\.|'')*'|(?<!delete )\b(from|join)\s+({NAME})", re.IGNORECASE)


def column_types(visit, key):
    families = {name: kind.partition("(")[0] for name, kind in visit.columns(key).items()}
    return {name: _FAMILIES.get(kind, kind) for name, kind in families.items()}


def _may_apply(visit, key):
    account = visit.account
    if account.has(visit.role, f"APPLY {key[0]}", ACCOUNT):
        return True
    return account.sees(visit.role, key) and account.has(visit.role, "APPLY", key)


@rule(rf"^create (?:(tag) ({NAME})|({_POLICY}) ({NAME}) as \((.*?)\) returns \w+ -> (.*))")
def _create(visit, match, parameters):
    key = key_of(match[1] or match[3], match[2] or match[4])
    visit.account.require(visit.role, f"CREATE {key[0]}", ("SCHEMA", key[1]))
    signature = [parameter.upper().split() for parameter in (match[5] or "").split(",") if parameter]
    visit.account[key] = Securable(visit.role, body=match[6] or "", parameters=signature)
    return DONE


@rule(rf"^alter tag ({NAME}) set masking policy ({NAME})")
def _mask_by_tag(visit, match, parameters):
    visit.account.require(visit.role, f"APPLY {_MASKING}", ACCOUNT)
    policy = key_of(_MASKING, match[2])
    visit.account[key_of("TAG", match[1])].attached[_MASKING, visit.account[policy].parameters[0][1], None] = policy, []
    return DONE


@rule(
    rf"^alter (table|view|schema|database) ({NAME}) (?:modify column ({PART}) )?(set|add|unset|drop) (tag|{_POLICY})"
    rf"(?: ({NAME}))?(?: = '(.*)'| (using|on|entity key) \((.*)\))?$"
)
def _attach(visit, match, parameters):
    domain, name, column, verb, kind, what, value, _, reads = match.groups()
    column = parts(column)[0] if column else ""
    attach(visit, key_of(domain, name), kind.upper(), what, column, value, reads, is_unset=verb in ("unset", "drop"))
    return DONE


def attach(visit, key, kind, what, column, value=None, reads=None, *, is_unset=False):
    account = visit.account
    if key not in account:
        raise not_found(key)
    attached = account[key].attached
    slot = (kind, column, key_of(kind, what) if kind == "TAG" else None)
    applied = key_of(kind, what) if what else attached[slot][0]
    if applied not in account or not _may_apply(visit, applied):
        raise not_found(applied)
    if not account.has(visit.role, f"APPLY {kind}", ACCOUNT):
        account.require(visit.role, "OWNERSHIP", key)
    if is_unset:
        del attached[slot]
        return
    types = column_types(visit, key) if key[0] == "TABLE" else {}
    columns = parts(reads or "") or ([column] if column else [])
    if missing := [each for each in columns if each not in types]:
        raise ProgrammingError(f"SQL compilation error: invalid identifier '{missing[0]}'", 904)
    if kind == "TAG":
        if (
            key[0] != "TABLE"
            and account[applied].attached
            and not account.has(visit.role, f"APPLY {_MASKING}", ACCOUNT)
        ):
            raise refused(key)
        attached[slot] = value
        return
    if slot in attached:
        raise ProgrammingError(f"Object {key[-1]} already has a {kind}.", 3549)
    if kind in (_MASKING, _ROW_ACCESS) and [types[c] for c in columns] != [t for _, t in account[applied].parameters]:
        raise ProgrammingError("SQL compilation error: COLUMN data type does not match with policy data type.", 3554)
    attached[slot] = applied, columns


def _tags(visit, key, column=""):
    """Each tag that reaches a schema, table or column, with its value and its level. The nearest value counts."""
    levels = [("DATABASE", visit.database_key_of(key), ""), ("SCHEMA", ("SCHEMA", key[1]), "")]
    if key[0] == "TABLE":
        levels += [("TABLE", key, ""), *([("COLUMN", key, column)] if column else [])]
    return {
        tag: (value, level)
        for level, holder, wanted in levels
        for (_, on, tag), value in visit.account[holder].attached.items()
        if tag and on == wanted
    }


def _policies(visit, key):
    """Each as kind, column, key, the columns that it reads, and the tag that brought it."""
    account = visit.account
    found = [(kind, column, *value, None) for (kind, column, tag), value in account[key].attached.items() if not tag]
    if any(tag[0] == "TAG" and each.attached for tag, each in list(account.items())):
        for column, kind in column_types(visit, key).items():
            masks = [(tag, account[tag].attached.get((_MASKING, kind, None))) for tag in _tags(visit, key, column)]
            if (_MASKING, column, None) not in account[key].attached:
                found += [(_MASKING, column, mask[0], [column], tag) for tag, mask in masks if mask][:1]
    return found


def _existing(visit, kind, name):
    visit.account.require(visit.role, None, key := key_of(kind, name.replace("''", "'")))
    return key


@rule(r"policy_references\(ref_entity_name => '(.*)', ref_entity_domain")
def _policy_references(visit, match, parameters):
    """Only what the role may apply. An owner who may apply none of them gets an error."""
    account, key = visit.account, _existing(visit, "TABLE", match[1])
    is_owner, every = account.has(visit.role, "OWNERSHIP", key), _policies(visit, key)
    rows = [
        (
            visit.database_key[1],
            *policy[1:],
            kind.replace(" ", "_"),
            column or None,
            json.dumps(others) if others else None,
            tag and tag[2],
            "ACTIVE",
        )
        for kind, column, policy, reads, tag in every
        for others in [[each for each in reads if each != column]]
        if account.has(visit.role, f"APPLY {kind}", ACCOUNT) or (is_owner and _may_apply(visit, policy))
    ]
    if every and not rows:
        raise not_found(key)
    return values(
        "policy_db policy_schema policy_name policy_kind ref_column_name ref_arg_column_names tag_name policy_status",
        rows,
    )


@rule(rf"\btable\((?:{PART}\.)?information_schema\.tag_references(_all_columns)?\({_TEXT}, '(table|schema)'\)\)")
def _tag_references(visit, match, parameters):
    return match.re.sub(lambda call: f"({_tags_of(visit, call)})", match.string)


def _tags_of(visit, match):
    key = _existing(visit, match[3], match[2])
    rows = [
        (visit.database_key[1], *tag[1:], value, level, column or None)
        for column in (visit.columns(key) if match[1] else [""])
        for tag, (value, level) in _tags(visit, key, column).items()
    ]
    return values("tag_database tag_schema tag_name tag_value level column_name", rows)


@rule(rf"\bget_ddl\('table', {_TEXT}\)")
def _get_ddl(visit, match, parameters):
    return match.re.sub(lambda call: f"({_definition(visit, call)})", match.string)


def _definition(visit, match):
    """It names a policy or a tag only to a role that may apply any in the account."""
    account, key = visit.account, _existing(visit, "TABLE", match[1])

    def clauses(column):
        text, tags = "", []
        for (kind, on, tag), value in account[key].attached.items():
            is_shown = account.has(visit.role, f"APPLY {kind}", ACCOUNT)
            if on == column and tag:
                tags.append(f"{'.'.join(tag[1:])}='{value}'" if is_shown else "#UNKNOWN_TAG='#UNKNOWN_VALUE'")
            elif on == column:
                text += f" WITH {kind} {'.'.join(value[0][1:]) if is_shown else '#unknown_policy'}"
                text += f" ENTITY KEY ({', '.join(value[1])})" if kind == "AGGREGATION POLICY" and value[1] else ""
        text += f" WITH TAG ({', '.join(tags)})" if tags else ""
        comment = table.comments.get(column, "").replace("'", "''")
        return text + (f" COMMENT{' ' if column else '='}'{comment}'" if comment else "")

    table, types = account[key], column_types(visit, key)
    lines = [
        *(f"{name} {'' if table.body else kind}{clauses(name)}" for name, kind in types.items()),
        *table.keys,
        *(
            f"foreign key ({', '.join(own)}) references {'.'.join(parent[1:])}({', '.join(theirs)})"
            for _, own, parent, theirs in account.foreign_keys(key)
        ),
    ]
    kind = f"{'secure ' * table.is_secure}view" if table.body else f"{'TRANSIENT ' * table.is_transient}TABLE"
    columns, query = ",\n\t".join(lines), table.body and f" as {table.body}"
    name = f"{key[2]} {table.clustering and f'cluster by {table.clustering}'}"
    return values("ddl", [(f"create or replace {kind} {name}(\n\t{columns}\n){clauses('')}{query};",)])


@rule(
    rf"\(select row_count from (?:({PART})\.)?information_schema\.tables where table_schema = {_TEXT}"
    rf" and table_name = {_TEXT}\)",
    is_first=True,
)
def _row_count(visit, match, parameters):
    """It is the storage's own count, which no policy changes."""

    def count(found):
        key = key_of("TABLE", ".".join(filter(None, (found[1], f'"{found[2]}"', f'"{found[3]}"'))))
        return str(visit.duck.execute(f"select count(*) from {visit.duck_name(key)}").fetchone()[0])

    return match.re.sub(count, match.string)


@rule(r"^(?!create (or replace\s+)?((temporary|secure)\s+)?view).*\b(from|join)\b")
def _read_through_policies(visit, match, parameters):
    return _protected(visit, match.string) if any(key[0] in POLICIES for key in list(visit.account)) else None


def _protected(visit, sql):
    def call(policy, columns):
        names = {name: f'"{column}"' for (name, _), column in zip(policy.parameters, columns, strict=True)}
        return re.sub(r"'[^']*'|\w+", lambda word: names.get(word[0].upper(), word[0]), policy.body)

    def read(match):
        if (table := visit.account.get(key := key_of("TABLE", match[2] or ""))) is None:
            return match[0]
        query = _protected(visit, table.body)
        source = match[2] if query == table.body else f"({query}\n)"
        acting = [each for each in _policies(visit, key) if each[0] in (_MASKING, _ROW_ACCESS)]
        calls = {column: call(visit.account[policy], reads) for _, column, policy, reads, _ in acting}
        if not calls:
            return f"{match[1]} {source}"
        select = ", ".join(
            f'{calls[name]} as "{name}"' if name in calls else f'"{name}"' for name in visit.columns(key)
        )
        return f"{match[1]} (select {select} from {source} where {calls.get('', 'true')})"

    return _READ.sub(read, sql)
