"""The emulator's account: what exists in it, who owns it, and who may do what. fakesnow knows none of this."""

import itertools
import re
from contextvars import ContextVar
from dataclasses import dataclass, field

from snowflake.connector.errors import ProgrammingError

PART = r'(?:"(?:[^"]|"")+"|[A-Za-z_][\w$]*)'
NAME = rf"{PART}(?:\.{PART})*"
CLOCK = itertools.count()
SIGNED_IN_TO = ContextVar("database", default="")
"""The database of the session that sent the statement."""
ACCOUNT, ADMIN = ("ACCOUNT",), "ADMIN"
POLICIES = ("MASKING POLICY", "ROW ACCESS POLICY", "PROJECTION POLICY", "AGGREGATION POLICY", "JOIN POLICY")
_IN_A_SCHEMA = ("TABLE", "STAGE", "STREAM", "FUNCTION", "TAG", *POLICIES)
_ON_THE_ACCOUNT = {
    "SYSADMIN": ["CREATE WAREHOUSE", "CREATE DATABASE"],
    "SECURITYADMIN": ["MANAGE GRANTS", "CREATE ROLE", "CREATE USER"],
    "ACCOUNTADMIN": ["CREATE INTEGRATION", *(f"APPLY {kind}" for kind in ("TAG", *POLICIES))],
}


@dataclass
class Securable:
    owner: str
    grants: set = field(default_factory=set)
    """Pairs of privilege and role."""
    future: set = field(default_factory=set)
    """A schema's: kind, privilege and role."""
    attached: dict = field(default_factory=dict)
    """(kind, column, tag) gives a tag's value, or a policy's key and the columns that it reads."""
    lengths: dict = field(default_factory=dict)
    mixed_case: set = field(default_factory=set)
    """The columns whose names need quotes."""
    is_transient: bool = False
    is_temporary: bool = False
    clustering: str = ""
    is_reclustered: bool = False
    """Whether Automatic Clustering runs."""
    body: str = ""
    """A view's query, a policy's expression or a user's default role."""
    parameters: list = field(default_factory=list)
    """A policy's, as pairs of name and type."""
    is_secure: bool = False
    comments: dict = field(default_factory=dict)
    """By column; the table's own is under the empty name."""
    keys: list = field(default_factory=list)
    foreign_keys: dict = field(default_factory=dict)
    """Each name gives the columns, the `identity` of the table that it points at, and that table's columns."""
    source: tuple = ()
    """A stream's table, as its key and its `identity`."""
    offset: object = None
    """The rows that this table had when the stream was last consumed."""
    identity: int = field(default_factory=lambda: next(CLOCK))
    altered: int = field(default_factory=lambda: next(CLOCK))


def parts(name):
    return [part[1:-1].replace('""', '"') if part[0] == '"' else part.upper() for part in re.findall(PART, name)]


def key_of(kind, name):
    """A key leaves the test's own database out. Any other stands before the schema's name, with a colon."""
    kind = {"VIEW": "TABLE", "STORAGE INTEGRATION": "INTEGRATION"}.get(kind.upper(), kind.upper())
    names, length = parts(name), 2 if kind in _IN_A_SCHEMA else 1
    if len(names) == length and kind in ("SCHEMA", *_IN_A_SCHEMA) and SIGNED_IN_TO.get():
        names = [SIGNED_IN_TO.get(), *names]
    if len(names) > length and kind != "DATABASE ROLE" and is_another_database(names[0]):
        return (kind, f"{names[0]}:{names[1]}", *names[2:])
    return (kind, *names[-length:])


def is_another_database(name):
    return bool(re.fullmatch(r"ROWCALL_TEST_[0-9A-F]{12}_\w+", name))


def home_of(database):
    """The test's own database, whose account any other of the test belongs to."""
    return re.sub(r"^(ROWCALL_TEST_[0-9A-F]{12})_\w+", r"\1", database)


def database_of(schema, own):
    """The database and the name of a key's schema."""
    database, _, name = schema.rpartition(":")
    return database or own, name


def without_literals(sql):
    return re.sub(r"""("(?:[^"]|"")*")|'(?:[^'\\]|\\.|'')*'|--[^\n]*|/\*.*?\*/""", r"\1 ", sql, flags=re.S).replace(
        '" .', '".'
    )


def not_found(key):
    return ProgrammingError(f"{key[0].title()} '{'.'.join(key[1:])}' does not exist or not authorized.", 2003)


def refused(key):
    return ProgrammingError(f"Insufficient privileges to operate on {key[0].lower()} '{key[-1]}'", 3001)


class Account(dict):
    """Securables by key. The user ADMIN may take any role. PUBLIC has nothing, as in a hardened account."""

    def __init__(self):
        super().__init__()
        held = {(privilege, role) for role, privileges in _ON_THE_ACCOUNT.items() for privilege in privileges}
        self[ACCOUNT] = Securable("ACCOUNTADMIN", held)
        self["ROLE", "ACCOUNTADMIN"] = Securable("")
        for role in ("SYSADMIN", "SECURITYADMIN"):
            self["ROLE", role] = Securable("", {("USAGE", "ACCOUNTADMIN")})
        self["DATABASE ROLE", "AI_FUNCTIONS_USER"] = Securable("ACCOUNTADMIN")
        self["USER", ADMIN] = Securable("ACCOUNTADMIN", body="ACCOUNTADMIN")

    def roles(self, grantee):
        """It, and all roles that it inherits."""
        below = [key[1] for key, role in list(self.items()) if key[0] == "ROLE" and ("USAGE", grantee) in role.grants]
        return {grantee}.union(*map(self.roles, below))

    def has(self, role, privilege, key):
        """`privilege` may be None, for any."""
        if (securable := self.get(key)) is None:
            return False
        roles = self.roles(role)
        if key != ACCOUNT and securable.owner in roles:
            return True
        return any(privilege in (None, granted) and to in roles for granted, to in list(securable.grants))

    def sees(self, role, key):
        return self.has(role, None, key) and (key[0] not in _IN_A_SCHEMA or self.has(role, "USAGE", ("SCHEMA", key[1])))

    def require(self, role, privilege, key):
        if key != ACCOUNT and not self.sees(role, key):
            raise not_found(key)
        if not self.has(role, privilege, key):
            raise refused(key)

    def foreign_keys(self, key):
        """Each as name, columns, parent and its columns. One goes when its parent is dropped or replaced."""
        parents = {each.identity: other for other, each in list(self.items())}
        keys = self[key].foreign_keys.items()
        return [(name, own, parents[parent], theirs) for name, (own, parent, theirs) in keys if parent in parents]

    def inside(self, schema):
        return {key: each for key, each in list(self.items()) if key[0] in _IN_A_SCHEMA and key[1] == schema}
