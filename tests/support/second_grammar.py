"""Parses statements with sqlfluff's grammar of a warehouse, which shares nothing with its emulator's."""

import copyreg
import re
from unittest.mock import patch

with patch.dict(copyreg.dispatch_table):  # The import would change how every exception in the process is pickled.
    from sqlfluff.core import FluffConfig, Lexer, Parser
    from sqlfluff.core.errors import SQLParseError

GAPS = {
    "snowflake": {
        r"\?": "null",  # A bind variable.
        r"null_if = \(\)": "null_if = ('x')",  # An empty list.
    },
    "databricks": {
        r"\?": "null",
        r" sync metadata$": "",
        r"^(reorg table \S+ apply \(purge\)|put '\w+' into '\S+' overwrite|remove '\S+')$": "select 1",
    },
}
"""What a warehouse documents and the grammar lacks, each with what is parsed in its place."""
_TOKEN = re.compile(r"""('(?:[^'\\]|\\.|'')*'|\?|\b\d+\b)|("(?:[^"]|"")*"|\b\w*\d\w*)|(\w+|\S)""", re.IGNORECASE)
_RUN = 4


def shapes(statements):
    """The shortest statements that between them have each run of four tokens, apart from values and made-up names."""
    seen, kept = set(), []
    for sql in sorted(set(statements), key=lambda sql: (len(sql), sql)):
        tokens = ["^", *("?" if value else "x" if name else other for value, name, other in _TOKEN.findall(sql)), "$"]
        if runs := {tuple(tokens[start : start + _RUN]) for start in range(len(tokens))} - seen:
            seen |= runs
            kept.append(sql)
    return kept


def refused(statements, dialect="snowflake"):
    """Gives each statement that cannot be parsed, with the part at which that fails."""
    config = FluffConfig(overrides={"dialect": dialect, "max_parse_depth": 0, "max_parse_nodes": 0})
    lexer, parser, found = Lexer(config=config), Parser(config=config), {}
    for sql in statements:
        for gap, replacement in GAPS[dialect].items():
            sql = re.sub(gap, replacement, sql)
        tokens, errors = lexer.lex(sql)
        try:
            errors += [part.raw for part in parser.parse(tokens).iter_unparsables()]
        except SQLParseError as error:
            errors.append(error)
        if errors:
            found[sql] = str(errors[0])[:200]
    return found
