"""Finds a clause of a resolved query in the compiled SQL again, to quote it as its author wrote it."""

from collections.abc import Callable, Iterator
from itertools import product

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token

from rowcall.lineage.reading import parse
from rowcall.lineage.tree import EPHEMERAL, conjuncts, relation_of

CLAUSE = "clause"
"""In a node's `meta`: its number among the clauses of the SQL as it was parsed. It outlasts resolving and copying."""
_MOST_OUTER_TOKENS = 8
"""How many keywords and brackets may stand before a clause's first name, or after its last."""

NameOf = Callable[[exp.Table], str]


def number_clauses(tree: exp.Query) -> exp.Query:
    for number, clause in enumerate(_clauses(tree)):
        clause.meta[CLAUSE] = number
    return tree


def _clauses(tree: exp.Query) -> Iterator[exp.Expr]:
    for node in tree.walk():
        if isinstance(node, exp.Where | exp.Having | exp.Qualify):
            yield from conjuncts(node.this)
        elif isinstance(node, exp.Join | exp.Window):
            yield node


def as_written(clause: exp.Expr, sql: str, dialect: str, name_of: NameOf) -> str:
    """Gives the clause on one line, with each table under the name that `name_of` gives it."""
    if CLAUSE not in clause.meta:
        text = readable(clause, dialect, name_of)
        return text if "'" in text else text.lower()
    original = list(_clauses(parse(sql, dialect)))[clause.meta[CLAUSE]]
    if not (tokens := _tokens_of(original, sql, dialect)):
        return readable(original, dialect, name_of)
    texts = {token.start: sql[token.start : token.end + 1].replace(EPHEMERAL, "") for token in tokens}
    for table in filter(relation_of, original.find_all(exp.Table)):
        first, last = table.parts[0].meta["start"], table.parts[-1].meta["start"]
        texts |= {start: "" for start in texts if first < start <= last} | {first: name_of(table)}
    gaps = (" " * (token.start > before.end + 1) for before, token in zip(tokens[-1:] + tokens, tokens, strict=False))
    return "".join(gap + texts[token.start] for gap, token in zip(gaps, tokens, strict=True))


def _tokens_of(clause: exp.Expr, sql: str, dialect: str) -> list[Token] | None:
    """sqlglot knows where names and values stand. The clause is the shortest text around them that parses to it."""
    tokens, starts = sqlglot.tokenize(sql, read=dialect), {node.meta.get("start") for node in clause.walk()}
    if not (known := [place for place, token in enumerate(tokens) if token.start in starts]):
        return None
    lead, arg = ("select 1 from t ", "joins") if isinstance(clause, exp.Join) else ("select ", "expressions")
    for before, after in sorted(product(range(_MOST_OUTER_TOKENS), repeat=2), key=sum):
        some = tokens[max(known[0] - before, 0) : known[-1] + after + 1]
        try:
            if sqlglot.parse_one(lead + sql[some[0].start : some[-1].end + 1], read=dialect).args.get(arg) == [clause]:
                return some
        except SqlglotError:
            continue
    return None


def readable(expression: exp.Expr, dialect: str, name_of: NameOf) -> str:
    """Spells an expression as its author would: in lower case, without quotes, and with tables by their names."""
    plain = expression.copy()
    for table in list(plain.find_all(exp.Table)):
        if table.db:
            table.set("this", exp.to_identifier(name_of(table)))
            table.set("db", None)
            table.set("catalog", None)
    for name in plain.find_all(exp.Identifier):
        name.set("this", name.name.lower().removeprefix(EPHEMERAL))
        name.set("quoted", False)
    return plain.sql(dialect=dialect, comments=False, normalize_functions="lower")
