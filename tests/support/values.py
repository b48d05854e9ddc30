"""Values that real tables have, and that a hash or `=` can take for one another. Each list is of distinct ones."""

ORDER_NUMBERS = ["'20240113-0000000'", "'20240118-0000005'", "'20240115-0000006'", "'20240110-0000003'"]
ALIKE = {
    "text": [*ORDER_NUMBERS, "''", "' '", "null", "'a'", "'a '", "chr(0)"],
    "text collate nocase": ["'a'", "'A'", "''", "null"],
    "hugeint": ["0", "-1", "1", str(2**64), str(-(2**64)), "null"],
    "decimal(38, 2)": ["0", "-0.01", "0.01", "null"],
    "double": ["0", "'-0.0'", "'nan'", "0.1", "0.1 + 2e-17::double", "null"],
    "interval": ["'1 month'", "'30 days'", "'720 hours'", "null"],
    "timetz": ["'01:00:00+01'", "'00:00:00+00'", "null"],
    "int[][]": ["[]", "[[]]", "[[1], [2]]", "[[1, 2]]", "[null]", "null"],
    "double[]": ["[0]", "['-0.0']", "[]"],
    "struct(a text, b text)": ["{'a': null, 'b': null}", "{'a': 'x', 'b': ''}", "{'a': '', 'b': 'x'}", "null"],
}

DATED_KEYS = "strftime(date '2024-01-01' + (n // 400)::int, '%Y%m%d') || '-' || lpad((n % 400)::text, 7, '0')"
"""Of a number `n`: 400 orders a day. About one in ten shares DuckDB's hash with another."""
