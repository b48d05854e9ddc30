"""Holds each statement to its role's grants and to the letter case of names, and keeps the account up to date."""

import re
from copy import deepcopy
from dataclasses import replace

import pyarrow as pa
from snowflake.connector.errors import ProgrammingError

from tests.support.snowflake_account import (
    ACCOUNT,
    ADMIN,
    CLOCK,
    NAME,
    PART,
    POLICIES,
    Securable,
    database_of,
    is_another_database,
    key_of,
    not_found,
    parts,
    refused,
    without_literals,
)
from tests.support.snowflake_gaps import DONE, rule, values

_KINDS = "account|warehouse|database|schema|table|view|stage|stream|integration|tag|" + "|".join(POLICIES)
_WITHOUT_A_DATABASE = (
    r"(use role|grant|revoke|alter (user|session)|describe integration|select current_(role|database))\b"
)
_OF_THE_ACCOUNT = (
    rf"create (?:transient )?(warehouse|database|role|user|storage integration) (?:if not exists )?({NAME})"
)
_TEXTS = "table_schema table_name table_type is_transient table_owner created last_altered clustering_key"
_TABLES = pa.schema(dict.fromkeys(f"{_TEXTS} auto_clustering_on".upper().split(), pa.string()) | {"ROW_COUNT": "int64"})


def role_at_sign_in(account, user, wanted):
    """None when the user may not sign in so."""
    if ("USER", user) not in account:
        return None
    role = wanted or account["USER", user].body
    return role if user == ADMIN or role in account.roles(f"USER {user}") else None if wanted else "PUBLIC"


@rule(rf"^(?!{_WITHOUT_A_DATABASE}|{_OF_THE_ACCOUNT})")
def _needs_the_database_and_the_warehouse(visit, match, parameters):
    if not visit.has_database:
        raise ProgrammingError("This session does not have a current database.", 90105)
    computes = re.match(
        r"(insert|update|delete|merge|copy)\b|(select|with|create.*\btable)\b.*\bfrom\b", match.string, re.I | re.S
    )
    if computes and not visit.has_warehouse:
        raise ProgrammingError("No active warehouse selected in the current session.", 606)


@rule(r"^(?!grant|revoke)")
def _needs_its_tables(visit, match, parameters):
    account, sql = visit.account, without_literals(match.string)
    words = r"delete\s+from|from|join|using|clone|like|into|update|describe\s+table|truncate\s+table"
    for word, name in re.findall(rf"(\b(?:{words})|,)\s+({NAME})", sql, re.I):
        key = key_of("TABLE", name)
        if key in account:
            is_write = re.match("delete|into|update|truncate", word, re.I)
            account.require(visit.role, "OWNERSHIP" if is_write else "SELECT", key)
            if is_write:
                account[key].altered = next(CLOCK)
            names = re.findall(rf"(\bas\s+)?({NAME})", sql, re.I) if account[key].mixed_case else []
            wrong = {column.upper() for column in account[key].mixed_case} & {parts(n)[-1] for a, n in names if not a}
            if wrong:
                raise ProgrammingError(f"SQL compilation error: invalid identifier '{min(wrong)}'", 904)
        elif len(key) > 2 and any(
            str(key).upper() == str(other).upper() for other in list(account)
        ):  # DuckDB would find it.
            raise not_found(key)


@rule(r"\b(ai_complete|ai_translate|ai_count_tokens)\(")
def _needs_cortex(visit, match, parameters):
    has = visit.account.has
    if not (
        has(visit.role, "USE AI FUNCTIONS", ACCOUNT)
        and has(visit.role, "USAGE", ("DATABASE ROLE", "AI_FUNCTIONS_USER"))
    ):
        raise ProgrammingError(f"SQL compilation error: Unknown function {match[1].upper()}", 2140)


@rule(rf"^copy into .* from @({NAME})/?\) files")
def _needs_its_stage(visit, match, parameters):
    visit.account.require(visit.role, "USAGE", key_of("STAGE", match[1]))


@rule(rf"^use role ({NAME})")
def _use_role(visit, match, parameters):
    """As a user who has ACCOUNTADMIN."""
    if match[1].upper() not in visit.account.roles("ACCOUNTADMIN"):
        raise not_found(("ROLE", match[1]))
    visit.role = match[1].upper()
    return DONE


@rule(rf"^{_OF_THE_ACCOUNT}")
def _create_in_the_account(visit, match, parameters):
    key, default = key_of(match[1], match[2]), re.search(r"default_role = (\w+)", match.string)
    visit.account.require(visit.role, f"CREATE {key[0]}", ACCOUNT)
    visit.account.setdefault(key, Securable(visit.role, body=default[1].upper() if default else ""))
    is_made = key == visit.database_key  # fakesnow makes the database that a client names.
    return None if key[0] == "DATABASE" and is_another_database(key[1]) and not is_made else DONE


@rule(rf"^drop database ({NAME})")
def _drop_database(visit, match, parameters):
    visit.account.require(visit.role, "OWNERSHIP", key := key_of("DATABASE", match[1]))
    for each in [key, *(other for other in list(visit.account) if other[1:] and other[1].startswith(f"{key[1]}:"))]:
        del visit.account[each]
        if each[0] == "SCHEMA":
            visit.duck.execute(f"drop schema {visit.duck_name(each)} cascade")
    return DONE


@rule(rf"^(?:alter (user)|describe (integration)) ({NAME})")
def _on_a_user_or_an_integration(visit, match, parameters):
    visit.account.require(visit.role, "OWNERSHIP" if match[1] else "USAGE", key_of(match[1] or match[2], match[3]))
    return DONE


@rule(rf"^create stage if not exists ({NAME}).*storage_integration = (\w+)")
def _create_external_stage(visit, match, parameters):
    key = key_of("STAGE", match[1])
    visit.account.require(visit.role, "CREATE STAGE", ("SCHEMA", key[1]))
    visit.account.require(visit.role, "USAGE", key_of("INTEGRATION", match[2]))
    visit.account.setdefault(key, Securable(visit.role))
    return DONE


@rule(rf"^create temporary stage ({NAME})")
def _create_temporary_stage(visit, match, parameters):
    visit.account.require(visit.role, "CREATE STAGE", ("SCHEMA", key_of("STAGE", match[1])[1]))


def _require_grantor(visit, key):
    if key not in visit.account:
        raise not_found(key)
    is_owner = visit.account[key].owner in visit.account.roles(visit.role)
    if not (is_owner or visit.account.has(visit.role, "MANAGE GRANTS", ACCOUNT)):
        raise refused(key)


def _role(visit, name):
    if (key := key_of("ROLE", name)) not in visit.account:
        raise not_found(key)
    return key[1]


@rule(rf"^grant ((?:database )?role) ({NAME}) to (role|user) ({NAME})")
def _grant_role(visit, match, parameters):
    _require_grantor(visit, key := key_of(match[1], match[2]))
    visit.account[key].grants.add(
        ("USAGE", _role(visit, match[4]) if match[3] == "role" else f"USER {match[4].upper()}")
    )
    return DONE


@rule(rf"^(grant|revoke) ([\w ,]+?) on ({PART}\.{NAME}) (to|from) ({PART})\s*(/\*.*\*/)?[\s;]*$")
def _grant_as_dbt_writes_it(visit, match, parameters):
    return f"{match[1]} {match[2]} on table {match[3]} {match[4]} role {match[5]}"


@rule(
    rf"^(grant|revoke) (.+?) on (?:(all|future) (table|view|schema)s in )?"
    rf"({_KINDS})(?: ({NAME}))? (?:to|from) role ({NAME})$"
)
def _grant(visit, match, parameters):
    verb, privileges, which, kind, *on, role = match.groups()
    account, key, role = visit.account, key_of(on[0], on[1] or ""), _role(visit, role)
    _require_grantor(visit, key)
    change = set.update if verb == "grant" else set.difference_update
    grants = {(privilege.strip().upper(), role) for privilege in privileges.split(",")}
    if which == "future":
        account.require(visit.role, "MANAGE GRANTS", ACCOUNT)
        change(account[key].future, {(kind.upper(), *grant) for grant in grants})
    elif which:
        for inner, each in list(account.items()):
            is_of_kind = (
                inner[0] == "SCHEMA"
                if kind == "schema"
                else inner[0] == "TABLE" and bool(each.body) == (kind == "view")
            )
            if is_of_kind and (inner[1] == key[1] if key[0] == "SCHEMA" else visit.database_key_of(inner) == key):
                change(each.grants, grants)
    else:
        change(account[key].grants, grants)
    return DONE


@rule(rf"^show grants on (?:(schema|table|view) )?({NAME})")
def _show_grants(visit, match, parameters):
    visit.account.require(visit.role, None, key := key_of(match[1] or "TABLE", match[2]))
    grants = [("OWNERSHIP", visit.account[key].owner), *visit.account[key].grants]
    rows = [(privilege, "ROLE", role) for privilege, role in grants]
    return values("privilege granted_to grantee_name", rows, case=str.lower)


@rule(rf"^show future grants in (schema|database) ({NAME})")
def _show_future_grants(visit, match, parameters):
    visit.account.require(visit.role, None, key := key_of(match[1], match[2]))
    rows = [(privilege, kind, "ROLE", role) for kind, privilege, role in visit.account[key].future]
    return values("privilege grant_on grant_to grantee_name", rows)


@rule(rf"^show grants to role ({NAME})")
def _show_grants_to_a_role(visit, match, parameters):
    role = _role(visit, match[1])
    rows = [(what, key[0]) for key, each in list(visit.account.items()) for what, to in each.grants if to == role]
    return values("privilege granted_on", rows)


@rule(rf"^create (?:transient )?schema (if not exists )?({NAME})(?: clone ({NAME}))?")
def _create_schema(visit, match, parameters):
    """A clone's tables keep their grants. The schema keeps its tags, but neither its grants nor its future grants."""
    account, key, origin = visit.account, key_of("SCHEMA", match[2]), match[3] and key_of("SCHEMA", match[3])
    account.require(visit.role, "CREATE SCHEMA", database := visit.database_key_of(key))
    if origin:
        account.require(visit.role, "USAGE", origin)

    def created():
        attached = dict(account[origin].attached) if origin else {}
        account.setdefault(key, Securable(visit.role, _future(account[database], "SCHEMA"), attached=attached))
        if origin:
            inside = account.inside(origin[1]).items()
            account.update({(k[0], key[1], k[2]): replace(deepcopy(e), identity=next(CLOCK)) for k, e in inside})
            _repoint([account[key], *account.inside(key[1]).values()], {origin[1]: key[1]})

    visit.on_success.append(created)


def _future(container, kind):
    return {(privilege, role) for of, privilege, role in container.future if of == kind}


def _repoint(securables, schemas):
    """Makes policies and tags that are set on these follow their schemas' new names."""

    def moved(key):
        return key and (key[0], schemas.get(key[1], key[1]), key[2])

    for each in securables:
        each.attached = {
            (kind, column, moved(tag)): value if tag else (moved(value[0]), value[1])
            for (kind, column, tag), value in each.attached.items()
        }


@rule(rf"^alter schema ({NAME}) (swap with|rename to) ({NAME})")
def _rename_schema(visit, match, parameters):
    account, one, other = visit.account, key_of("SCHEMA", match[1])[1], key_of("SCHEMA", match[3])[1]
    names = {one: other, other: one} if match[2] == "swap with" else {one: other}
    for name in names:
        account.require(visit.role, "OWNERSHIP", ("SCHEMA", name))

    def renamed():
        keys = [key for name in names for key in (("SCHEMA", name), *account.inside(name))]
        account.update({(key[0], names[key[1]], *key[2:]): account.pop(key) for key in keys})
        _repoint(list(account.values()), names)

    visit.on_success.append(renamed)


@rule(rf"^drop (schema|table|view)\s+(?:if exists\s+)?({NAME})")
def _drop(visit, match, parameters):
    account, key = visit.account, key_of(match[1], match[2])
    if key in account:
        account.require(visit.role, "OWNERSHIP", key)
        keys = [key, *(account.inside(key[1]) if key[0] == "SCHEMA" else ())]
        visit.on_success.append(lambda: [account.pop(each, None) for each in keys])


@rule(rf"^alter\s+table\s+({NAME})\s+(?:cluster by\s*(\(.*\))|resume recluster)")
def _cluster(visit, match, parameters):
    """A clone has its source's key, but is not reclustered until somebody says so."""
    visit.account.require(visit.role, "OWNERSHIP", key := key_of("TABLE", match[1]))
    table = visit.account[key]
    if not (match[2] or table.clustering):
        raise ProgrammingError(f"Table '{key[2]}' is not clustered", 5)
    table.is_reclustered |= not (match[2] and table.clustering)
    table.clustering = match[2] or table.clustering
    return DONE


@rule(rf"^use warehouse (?:identifier\('(.*)'\)|({NAME}))")
def _use_warehouse(visit, match, parameters):
    visit.account.require(visit.role, "USAGE", key := key_of("WAREHOUSE", match[1] or match[2]))
    visit.warehouse = key[1]
    return DONE


@rule(rf"^alter (?:table|view) ({NAME})\s+(?:rename to ({NAME})|add|drop column|alter)")
def _alter_table(visit, match, parameters):
    account, key = visit.account, key_of("TABLE", match[1])
    if " policy " not in match.string:
        account.require(visit.role, "OWNERSHIP", key)
        account[key].altered = next(CLOCK)
    if match[2]:
        visit.on_success.append(lambda: account.update({key_of("TABLE", match[2]): account.pop(key)}))


@rule(
    rf"^create (or replace\s+)?(?:(transient|temporary|secure)\s+)?(table|view)\s+(if not exists )?({NAME})"
    rf"(?: (clone|like) ({NAME}))?"
)
def _create_table(visit, match, parameters):
    """A clone has its source's policies and tags. COPY GRANTS keeps grants, and shuts out future ones."""
    account, key, kind = visit.account, key_of("TABLE", match[5]), match[3].upper()
    if len(key) < 3 or (match[4] and key in account):
        return
    account.require(visit.role, "USAGE" if match[2] == "temporary" else f"CREATE {kind}", ("SCHEMA", key[1]))
    if key in account and match[1]:
        account.require(visit.role, "OWNERSHIP", key)
    origin = account.get(key_of("TABLE", match[7])) if match[6] else None
    new = Securable(visit.role, is_transient=kind == "TABLE" and bool(match[2]))
    new.is_temporary = match[2] == "temporary"
    if origin and match[6] == "clone":
        if origin.is_transient and not new.is_transient:
            raise ProgrammingError("Transient object cannot be cloned to a permanent object.", 2120)
        for part in ("attached", "comments", "keys", "foreign_keys", "clustering"):
            setattr(new, part, deepcopy(getattr(origin, part)))
    if "copy grants" in match.string and (granted := account.get(key) or origin):
        new.grants = set(granted.grants)
    else:
        new.grants = _future(account["SCHEMA", key[1]], kind) or _future(account[visit.database_key_of(key)], kind)
    if kind == "VIEW":
        new.body = re.split(r"\bas\b", match.string[match.end() :], maxsplit=1, flags=re.I)[1].strip().rstrip(";")

    def created():
        if re.search(r'"[^"\s]*[a-z][^"\s]*"', without_literals(match.string)):
            new.mixed_case = {name for name in visit.columns(key) if re.search("[a-z]", name)}
        account[key] = new

    visit.on_success.append(created)


@rule(r"\bfrom information_schema\.databases\b")
def _databases_that_the_role_sees(visit, match, parameters):
    keys = [key for key in list(visit.account) if key[0] == "DATABASE" and visit.account.sees(visit.role, key)]
    return match.re.sub(f"from ({values('database_name type', [(key[1], 'STANDARD') for key in keys])})", match.string)


def _seen_in(visit, database, kind):
    """What the role sees of a kind in a database, by its names there."""
    own, wanted = visit.home, parts(database)[0] if database else visit.database_key[1]
    visit.account.require(visit.role, "USAGE", ("DATABASE", wanted))
    return {
        (database_of(key[1], own)[1], *key[2:]): each
        for key, each in list(visit.account.items())
        if key[0] == kind and database_of(key[1], own)[0] == wanted and visit.account.sees(visit.role, key)
    }


@rule(rf"\bfrom (?:({PART})\.)?information_schema\.schemata\b")
def _schemas_that_the_role_sees(visit, match, parameters):
    rows = [(name, "NO", schema.owner) for (name,), schema in _seen_in(visit, match[1], "SCHEMA").items()]
    return match.re.sub(lambda _: f"from ({values('schema_name is_transient schema_owner', rows)})", match.string)


@rule(rf"\bfrom (?:({PART})\.)?information_schema\.tables\b")
def _tables_that_the_role_sees(visit, match, parameters):
    """They reach the query through a table of DuckDB's, since fakesnow would take long over a list of them."""
    tables = _seen_in(visit, match[1], "TABLE")
    rows = [
        {
            "TABLE_SCHEMA": schema,
            "TABLE_NAME": name,
            "TABLE_TYPE": "VIEW" if table.body else "TEMPORARY TABLE" if table.is_temporary else "BASE TABLE",
            "IS_TRANSIENT": "YES" if table.is_transient else "NO",
            "TABLE_OWNER": table.owner,
            "CREATED": str(table.identity),
            "LAST_ALTERED": str(table.altered),
            "CLUSTERING_KEY": table.clustering or None,
            "AUTO_CLUSTERING_ON": "YES" if table.is_reclustered else "NO",
            "ROW_COUNT": 10**9 * (name in visit.database.large and not table.body),
        }
        for (schema, name), table in tables.items()
    ]
    visit.duck.register("seen_tables", pa.Table.from_pylist(rows, _TABLES))
    others = "'NO' as is_dynamic, 'NO' as is_iceberg, row_count as bytes"
    return match.re.sub(lambda _: f"from (select *, {others} from temp.main.seen_tables)", match.string)


@rule(rf"\bfrom (?:({PART})\.)?information_schema\.columns where table_schema = \? and table_name = \?")
def _columns_that_the_role_sees(visit, match, parameters):
    tables = iter(zip(parameters[::2], parameters[1::2], strict=False))
    return match.re.sub(lambda each: f"{each[0]} and {next(tables) in _seen_in(visit, each[1], 'TABLE')}", match.string)


@rule(r"\bsystem\$last_change_commit_time\('([^']+)'\)")
def _last_write(visit, match, parameters):
    def last(key):
        table = visit.account.get(key)
        read = re.findall(rf"\b(?:from|join)\s+({NAME})", table.body, re.IGNORECASE) if table else ()
        return max([table.altered if table else 0, *(last(key_of("TABLE", name)) for name in read)])

    return match.re.sub(lambda call: str(last(key_of("TABLE", call[1]))), match.string)
