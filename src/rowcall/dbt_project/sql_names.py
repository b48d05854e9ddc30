"""Changes the names in a piece of SQL, and leaves the rest of its text as it is. It goes by sqlglot's tokens."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sqlglot import Dialect, Tokenizer, TokenType
from sqlglot.dialects.dialect import NormalizationStrategy
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token

from rowcall.core.names import folded_name, quoted, stored_name
from rowcall.core.relation import Relation

_TEXTS = (TokenType.STRING, TokenType.NATIONAL_STRING, TokenType.BYTE_STRING)
_DOLLAR_QUOTED = (TokenType.RAW_STRING, TokenType.HEREDOC_STRING)
_TAKE_A_NAME = ("identifier", "table", "query_table", "query", "nextval", "pragma_table_info")
"""The functions whose text stands for a name."""
_WORD = re.compile(r"[^\W\d][\w$]*")
_Replacement = tuple[int, int, str]


@dataclass(frozen=True)
class SqlNames:
    dialect: str
    database: str
    """The target's own."""
    functions_beside_views: bool = False
    """Whether a view looks in its own schema for a function whose name has none."""
    star_replace: bool = True
    """Whether the dialect has `* REPLACE`, and not only `* EXCEPT`."""

    def unquoted(self, name: str) -> str:
        """What a lower-case name means in this dialect if it has no quotes."""
        is_upper = Dialect.get_or_raise(self.dialect).normalization_strategy == NormalizationStrategy.UPPERCASE
        return stored_name(name) if is_upper else name

    def quoted(self, name: str) -> str:
        return quoted(name, Dialect.get_or_raise(self.dialect).IDENTIFIER_START)

    def relation(self, database: str | None, schema: str, name: str) -> Relation:
        """Gives the relation of these names as dbt has them, with or without quotes."""
        database, schema, name = (folded_name(part.strip()) for part in (database or "", schema, name))
        return Relation(schema, name, "" if database == self.database else database)

    def split(self, sql: str) -> Iterator[tuple[str, str]]:
        """Gives each statement's text, and its first word."""
        start, verb = 0, None
        for token in _tokenizer(self.dialect)(self.dialect).tokenize(f"{sql}\n;"):
            if token.token_type != TokenType.SEMICOLON:
                verb = verb or (token.text.lower().split() or [""])[0]
                continue
            if verb is not None:
                yield sql[start : token.start], verb
            start, verb = token.end + 1, None

    def with_relations(self, sql: str, name_of: Callable[[Relation], str | None]) -> str:
        """`name_of` gives the SQL that takes a relation's place, or None to leave it."""
        found = self.relations(sql)
        return replaced(sql, ((start, end, name) for relation, start, end in found if (name := name_of(relation))))

    def with_schemas_in_texts(self, sql: str, schemas: Mapping[str, str]) -> str:
        """Renames schemas as `with_schemas` does, but only within string literals."""
        tokens = self._tokens(sql) if schemas and "'" in sql else []
        texts = (
            t
            for place, t in enumerate(tokens)
            if t.token_type in _TEXTS and not _is_a_name(tokens[max(place - 2, 0) : place])
        )
        return replaced(sql, ((t.start, t.end + 1, with_schemas(sql[t.start : t.end + 1], schemas)) for t in texts))

    def with_all_columns(self, query: str) -> str:
        """The query with `*` in place of what its outermost SELECT gives."""
        depth, places = 0, dict[TokenType, Token]()
        for token in self._tokens(query):
            depth += {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}.get(token.token_type, 0)
            if not depth:
                places.setdefault(token.token_type, token)
        select, from_ = places.get(TokenType.SELECT), places.get(TokenType.FROM)
        if not (select and from_ and select.end < from_.start):
            return query
        return f"{query[: select.end + 1]} *\n{query[from_.start :]}"

    def relations(self, sql: str) -> Iterator[tuple[Relation, int, int]]:
        """Each name of two or three parts, with where it starts and ends."""
        tokens, names = self._tokens(sql), list[list[Token]]()
        for place, token in enumerate(tokens):
            if token.token_type == TokenType.IDENTIFIER or _WORD.fullmatch(sql, token.start, token.end + 1):
                goes_on = names and tokens[place - 1].token_type == TokenType.DOT and tokens[place - 2] is names[-1][-1]
                names.append([*names.pop(), token] if goes_on else [token])
        for name in (name for name in names if len(name) in (2, 3)):
            *database, schema, table = (token.text.lower() for token in name)
            other = "".join(part for part in database if part != self.database)
            yield Relation(schema, table, other), name[0].start, name[-1].end + 1

    def _tokens(self, sql: str, offset: int = 0) -> list[Token]:
        """Also those of a script within dollar quotes, and of a text that stands for a name."""
        tokens: list[Token] = []
        for token in _tokenizer(self.dialect)(self.dialect).tokenize(sql):
            start, end, inner = token.start, token.end, None
            if token.token_type in _DOLLAR_QUOTED and sql[start] == "$":
                inner = sql.index("$", start + 1) + 1, token.text
            elif token.token_type == TokenType.STRING and _is_a_name(tokens):
                inner = start + 1, sql[start + 1 : end]
            token.start, token.end = start + offset, end + offset
            tokens.append(token)
            if inner:
                with suppress(TokenError):  # Then it is no code.
                    tokens += self._tokens(inner[1], offset + inner[0])
        return tokens


def _is_a_name(before: list[Token]) -> bool:
    """Whether the text that follows these tokens stands for a name."""
    return len(before) > 1 and before[-1].text == "(" and before[-2].text.lower() in _TAKE_A_NAME


@cache
def _tokenizer(dialect: str) -> type[Tokenizer]:
    """sqlglot's own would take all that follows CALL or EXECUTE as one text."""
    return type("Tokenizer", (Dialect.get_or_raise(dialect).tokenizer_class,), {"COMMANDS": set()})


def with_schemas(sql: str, schemas: Mapping[str, str]) -> str:
    """The keys of `schemas` are plain words that stand for nothing else, so they are replaced wherever they stand."""
    words = rf"\b({'|'.join(schemas)})\b"
    return re.sub(words, lambda word: schemas[word[0].lower()], sql, flags=re.IGNORECASE) if schemas else sql


def replaced(sql: str, replacements: Iterable[_Replacement]) -> str:
    """Each replacement has where it starts, where it ends, and its text."""
    parts, place = [], 0
    for start, end, text in sorted(replacements):
        parts += [sql[place:start], text]
        place = end
    return "".join([*parts, sql[place:]])
