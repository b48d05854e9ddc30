"""Comments, constraints and all that a view's CREATE statement can hold, which fakesnow forgets or cannot parse."""

import re

from snowflake.connector.errors import ProgrammingError

from tests.support.snowflake_account import NAME, PART, POLICIES, database_of, key_of, parts
from tests.support.snowflake_gaps import DONE, rule, values
from tests.support.snowflake_policies import attach, column_types

_TEXT = r"\$\$.*?\$\$|'(?:[^'\\]|\\.|'')*'"
_PLAIN = rf"(?>{_TEXT}|{PART}|[^()])"
_LIST = rf"\((?>{_PLAIN}|\({_PLAIN}*+\))*+\)"
_CLAUSE = re.compile(
    rf"\s*(?:with (?P<kind>{'|'.join(POLICIES)}) (?P<policy>{NAME})(?: (?:on|using) \((?P<reads>[^)]*)\))?"
    rf"|with tag (?P<tags>{_LIST})|comment\s*=?\s*(?P<comment>{_TEXT})|copy grants)",
    re.IGNORECASE | re.DOTALL,
)
_KEY = re.compile(rf"(?:constraint {PART} )?(primary key|unique|foreign key)\s*\(([^)]*)\)", re.IGNORECASE)
_REFERENCES = re.compile(rf"references\s+({NAME})\s*\(([^)]*)\)", re.IGNORECASE)


def _text(literal):
    if literal.startswith("$$"):
        return literal[2:-2]
    return re.sub(r"''|\\(.)", lambda m: {None: "'", "n": "\n"}.get(m[1], m[1]), literal[1:-1], flags=re.DOTALL)


def _items(listing):
    """What stands between the commas of a list in brackets."""
    return [item.strip() for item in re.findall(rf"(?:{_TEXT}|{PART}|{_LIST}|[^,])+", listing[1:-1], re.DOTALL)]


def _take_clauses(visit, key, column, text):
    """Gives the text that follows them."""
    while found := _CLAUSE.match(text):
        text = text[found.end() :]

        def apply(found=found):
            if found["comment"]:
                visit.account[key].comments[column] = _text(found["comment"])
            if found["kind"]:
                attach(visit, key, found["kind"].upper(), found["policy"], column, reads=found["reads"])
            for tag in _items(found["tags"]) if found["tags"] else ():
                name, _, value = tag.partition("=")
                attach(visit, key, "TAG", name.strip(), column, value=_text(value.strip()))

        visit.on_success.append(apply)
    return text


@rule(rf"^create (or replace\s+)?(secure\s+)?view\s+({NAME})\s*({_LIST})?(.*)")
def _create_view(visit, match, parameters):
    key, names = key_of("TABLE", match[3]), []
    for item in _items(match[4]) if match[4] else ():
        names.append(name := re.match(PART, item)[0])
        _take_clauses(visit, key, parts(name)[0], item[len(name) :])
    query = re.sub(r"\A\s*as\b", "", _take_clauses(visit, key, "", match[5]), flags=re.IGNORECASE).strip().rstrip(";")
    visit.on_success.append(lambda: vars(visit.account[key]).update(body=query, is_secure=bool(match[2])))
    return f"create {match[1] or ''}view {match[3]} {'(' + ', '.join(names) + ')' if names else ''} as {query}"


@rule(rf"^(create (?:or replace\s+)?(?:transient\s+)?table\s+({NAME}))\s*({_LIST})\s*(?:copy grants\s*)?(as\b.*)")
def _create_table_with_a_contract(visit, match, parameters):
    key, columns = key_of("TABLE", match[2]), []
    for item in _items(match[3]):
        constraint, parent = _KEY.match(item), _REFERENCES.search(item)
        own = parts(constraint[2]) if constraint else parts(item)[:1]
        columns += [] if constraint else [re.match(PART, item)[0]]
        if parent:
            visit.on_success.append(lambda own=own, p=parent: _add_foreign_key(visit, key, own, p[1], p[2]))
        if kind := re.search("primary key|unique", item, re.IGNORECASE):
            text = f"{kind[0].lower()} ({', '.join(own)})"
            visit.on_success.append(lambda text=text: visit.account[key].keys.append(text))
    return f"{match[1]} as select {', '.join(columns)} from ({match[4][2:].strip().rstrip(';')}\n)"


def _add_foreign_key(visit, key, own, parent, theirs):
    account, parent = visit.account, key_of("TABLE", parent)
    account.require(visit.role, "REFERENCES", parent)
    if not any(text.endswith(f"({', '.join(parts(theirs))})") for text in account[parent].keys):
        raise ProgrammingError(f"Table '{parent[-1]}' has no such primary key or unique constraint.", 90096)
    account[key].foreign_keys[f"SYS_{account[parent].identity}"] = own, account[parent].identity, parts(theirs)


@rule(
    rf"^alter table ({NAME}) (?:add foreign key \(([^)]*)\) references ({NAME}) \(([^)]*)\)|drop constraint ({PART}))"
)
def _change_foreign_key(visit, match, parameters):
    visit.account.require(visit.role, "OWNERSHIP", key := key_of("TABLE", match[1]))
    if match[5]:
        del visit.account[key].foreign_keys[parts(match[5])[0]]
    else:
        _add_foreign_key(visit, key, parts(match[2]), match[3], match[4])
    return DONE


@rule(rf"^show imported keys in table ({NAME})")
def _show_foreign_keys(visit, match, parameters):
    rows = [
        (name, *database_of(parent[1], visit.home), parent[2], their, column, str(place))
        for name, own, parent, theirs in visit.account.foreign_keys(key_of("TABLE", match[1]))
        for place, (column, their) in enumerate(zip(own, theirs, strict=True), 1)
    ]
    names = "fk_name pk_database_name pk_schema_name pk_table_name pk_column_name fk_column_name key_sequence"
    return values(names, rows)


@rule(rf"^comment on (table|view|column) ({NAME}) is ({_TEXT})")
def _comment(visit, match, parameters):
    table, column = re.fullmatch(rf"({NAME})\.({PART})", match[2]).groups() if match[1] == "column" else (match[2], "")
    visit.account.require(visit.role, "OWNERSHIP", key := key_of("TABLE", table))
    visit.account[key].comments["".join(parts(column))] = _text(match[3])
    return DONE


@rule(rf"^alter\s+table\s+({NAME})\s+alter\s+({PART} comment .*)")
def _comment_on_columns(visit, match, parameters):
    for column, text in re.findall(rf"({PART}) COMMENT ({_TEXT})", match[2], re.DOTALL):
        visit.account[key_of("TABLE", match[1])].comments[parts(column)[0]] = _text(text)
    return DONE


@rule(r'^describe (table|view) ((?:"[^"]+"\.){1,2}"[^"]+")$')
def _describe(visit, match, parameters):
    """With Snowflake's names for numbers. dbt, which quotes no database, gets fakesnow's answer."""
    comments = visit.account[key := key_of("TABLE", match[2])].comments
    rows = [(name, kind, "Y", comments.get(name)) for name, kind in column_types(visit, key).items()]
    return values("name type null? comment", rows)
