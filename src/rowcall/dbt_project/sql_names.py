"""Changes the relations that a piece of SQL names, and leaves the rest of its text as it is."""

import re
from collections.abc import Callable, Mapping

from rowcall.core.relation import Relation

_WORD = r'"(?:[^"]|"")+"|[A-Za-z_][\w$]*'
NAME = rf"(?:{_WORD})(?:\.(?:{_WORD}))*"
_TOKEN = re.compile(
    r"--[^\n]*|/\*.*?\*/"
    r"|\b(?:identifier|table|query_table|query|nextval)\s*\(\s*'(?:[^']|'')*'"  # This text stands for a name.
    rf"|(?P<text>'(?:[^']|'')*')|(?P<name>{NAME})",
    re.DOTALL | re.IGNORECASE,
)


def relation_named(name: str, database: str) -> Relation | None:
    """None for a name that has no schema. `database` is the target's own."""
    parts = [(p[1:-1].replace('""', '"') if p[0] == '"' else p).lower() for p in re.findall(_WORD, name)]
    if len(parts) not in (2, 3):
        return None
    return Relation(parts[-2], parts[-1], parts[0] if len(parts) == 3 and parts[0] != database else "")


def with_relations(sql: str, database: str, name_of: Callable[[Relation], str | None]) -> str:
    """`name_of` gives the SQL that takes a relation's place, or None to leave it."""

    def swap(token: re.Match[str]) -> str:
        relation = relation_named(token["name"], database) if token["name"] and "." in token["name"] else None
        return (relation and name_of(relation)) or token[0]

    return _TOKEN.sub(swap, sql)


def with_schemas(sql: str, schemas: Mapping[str, str], *, in_texts_only: bool = False) -> str:
    """The keys of `schemas` are plain words, which stand for nothing else."""
    if not schemas:
        return sql
    words = re.compile(rf"\b({'|'.join(schemas)})\b", re.IGNORECASE)

    def swap(text: str) -> str:
        return words.sub(lambda word: schemas[word[0].lower()], text)

    if not (in_texts_only and words.search(sql)):
        return swap(sql)
    return _TOKEN.sub(lambda token: swap(token[0]) if token["text"] else token[0], sql)
