"""Keeps the emulator from translating the same statement again. fakesnow walks each one some eighty times."""

import re
from functools import lru_cache

from fakesnow import cursor, dialect
from sqlglot import exp

_PLAIN = exp.Query, exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Transaction, exp.Commit, exp.Rollback, exp.Drop
_DEPENDS_ON_THE_SESSION = re.compile(r"identifier\s*\(|information_schema\W+databases", re.IGNORECASE)
_parse = lru_cache(5000)(dialect.parse_one)


def _parse_to_run(sql):
    """A statement whose translation rests on its text alone is shared, and keeps that translation."""
    statement = _parse(sql)
    is_new_table = isinstance(statement, exp.Create) and statement.kind == "TABLE" and not statement.expression
    if not (is_new_table or isinstance(statement, _PLAIN)) or _DEPENDS_ON_THE_SESSION.search(sql):
        return statement.copy()
    statement.meta.setdefault("translations", _Shared())
    return statement


class _Shared(list):
    """Holds a translation, which a copy of the statement does not inherit."""

    def __deepcopy__(self, _):
        return None


def install(server):
    translate = cursor.FakeSnowflakeCursor._transform

    def translate_once(self, statement, parameters):
        if (translations := statement.meta.get("translations")) is None:
            return translate(self, statement, parameters)
        if not translations:
            translations.append(translate(self, statement.copy(), parameters))
        return translations[0]

    server.parse_one, cursor.parse_one = _parse, _parse_to_run
    cursor.FakeSnowflakeCursor._transform = translate_once
