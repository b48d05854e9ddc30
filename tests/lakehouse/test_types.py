"""Each value reaches the lakehouse exactly, in a type and under a name that Databricks has."""

import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from tests.support.lakehouse import Lake
from tests.support.values import ALIKE

UUID = "0b0e8a4e-7c1f-4b0a-9d5e-3f2a1c9b8d7e"
OF_BOTH = [
    (
        "cast('12345678901234567890123456.123456789012' as decimal(38,12))",
        "decimal(38,12)",
        Decimal("12345678901234567890123456.123456789012"),
    ),
    ("cast(-9223372036854775807 as bigint)", "long", 1 - 2**63),
    (f"cast({10**37} as decimal(38,0))", "decimal(38,0)", Decimal(10**37)),
    ("cast('2024-02-29 01:02:03.000004' as timestamp)", "timestamp_ntz", datetime(2024, 2, 29, 1, 2, 3, 4)),
    ("cast('2024-02-29 01:00:00+02:00' as timestamptz)", "timestamp", datetime(2024, 2, 28, 23, tzinfo=UTC)),
    ("cast('1066-10-14' as date)", "date", date(1066, 10, 14)),
    ("cast('01:02:10.25' as time)", "string", "01:02:10.25"),
    ("cast('inf' as double)", "double", math.inf),
    ("'é \"'", "string", 'é "'),
    ("true", "boolean", True),
]
OF_DUCKDB = [
    ("1.5::float", "double", 1.5),
    ("200::utinyint", "long", 200),
    (f"{2**64 - 1}::ubigint", "decimal(20,0)", Decimal(2**64 - 1)),
    ("5::hugeint", "decimal(38,0)", Decimal(5)),
    (f"{2**127 - 1}::hugeint", "string", str(2**127 - 1)),
    ("'2024-01-01 00:00:00.000001'::timestamp_ns", "timestamp_ntz", datetime(2024, 1, 1, 0, 0, 0, 1)),
    ("'2024-01-01 00:00:00.000000001'::timestamp_ns", "string", "2024-01-01 00:00:00.000000001"),
    ("'01:00:00+02'::timetz", "string", "01:00:00+02"),
    ("interval '1 month 2 days 3 seconds'", "string", "1 month 2 days 00:00:03"),
    (f"'{UUID}'::uuid", "string", UUID),
    ("'{\"a\": 1.10}'::json", "string", '{"a": 1.10}'),
    ("'b'::enum('a', 'b')", "string", "b"),
    ("'\\x00\\xFF'::blob", "binary", b"\x00\xff"),
    ("[1, null]::int[2]", "array", [1, None]),
    (f"[{{'Id': '{UUID}'::uuid, 'n': [1.5]}}]", "array", [{"Id": UUID, "n": [Decimal("1.5")]}]),
    ("map {'a': time '01:00'}", "map", [("a", "01:00:00")]),
    ("{'a b': 1}", "string", '{"a b":1}'),
    ("union_value(n := 1)", "string", '{"n":1}'),
]
OF_SNOWFLAKE = [("to_binary('00FF', 'hex')", "binary", b"\x00\xff"), ("parse_json('[1]')", "string", "[1]")]


@pytest.mark.parametrize("kind", ["duckdb", pytest.param("snowflake", marks=pytest.mark.snowflake)])
def test_types(kind, project, change, request):
    if kind == "snowflake":
        request.getfixturevalue("snowflake").use(project)
    lake, cases = Lake(project), [*OF_BOTH, *(OF_DUCKDB if kind == "duckdb" else OF_SNOWFLAKE)]
    values = ", ".join(f"{sql} as c{place}" for place, (sql, *_) in enumerate(cases))
    change(f"create table {{t}} as select {values}, cast('NaN' as double) as nan", "insert into {t} (nan) values (0)")
    assert lake.update() == {"raw_x.t": 2}
    table = lake.delta("raw_x.t")
    types = [field["type"] for field in json.loads(table.schema().to_json())["fields"]]
    assert [each if isinstance(each, str) else each["type"] for each in types[:-1]] == [case[1] for case in cases]
    (*found, nan), nulls = lake.rows("raw_x.t")
    assert found == [case[2] for case in cases]
    assert math.isnan(nan)
    assert nulls == (*[None] * len(cases), 0)
    assert table.protocol().reader_features == table.protocol().writer_features == ["timestampNtz"]
    change("select 1")
    assert lake.update() == {}


def test_infinite_times_are_the_ends_of_their_types(lake, change):
    change(
        "create table {t} as select 'infinity'::timestamp as a, '-infinity'::timestamptz as b, 'infinity'::date as c"
    )
    lake.update()
    found = lake.arrow("raw_x.t")
    ends = [found["a"].cast("int64"), found["b"].cast("int64"), found["c"].cast("int32")]
    assert [end[0].as_py() for end in ends] == [2**63 - 1, 1 - 2**63, 2**31 - 1]


def test_names_need_no_column_mapping(lake, change):
    change('create table {t} as select 1 as "Net Total (EUR)", 2 as net_total_eur, 3 as "Größe.%", 4 as "p", 5 as "É"')
    lake.update()
    assert lake.arrow("raw_x.t").to_pylist() == [
        {"net_total_eur_": 1, "net_total_eur": 2, "größe.%": 3, "p": 4, "é": 5}
    ]
    assert lake.delta("raw_x.t").protocol().min_reader_version == 1


@pytest.mark.slow
def test_a_table_of_many_columns(lake, change):
    change(f"create table {{t}} as select {', '.join(f'{n} as c{n}' for n in range(1100))}")
    lake.update()
    assert lake.rows("raw_x.t") == [tuple(range(1100))]


@pytest.mark.extended
@pytest.mark.parametrize("kind", ALIKE)
def test_a_change_between_values_that_hash_alike_is_written(lake, change, kind):
    change(f"create table {{t}} (v {kind})")
    for value in ALIKE[kind]:
        change("delete from {t}", f"insert into {{t}} values ({value})")
        assert lake.update() == {"raw_x.t": 1}, value
