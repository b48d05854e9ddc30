"""`rowcall add` takes all that a file holds, exactly, or refuses it and names the choice."""

import gzip

import pytest

from rowcall.core.errors import RowcallError
from rowcall.scaffold.add import add_source
from tests.sources.files.test_formats import read, rows, workbook

PEOPLE = "".join(f"{n},Rare,30-44\n" for n in range(10, 20))
TRADES = (
    "T,Head,Symbol,Count,Price\nT,Data,A,1,5\nT,Data,B,2,7\nT,Total,,,12\nD,Head,Day,Text,Sum\nD,Data,2025-03-01,x,3\n"
)


def loaded(project, name, content, **settings):
    project.write(f"in/{name}", content)
    proposal = add_source(project.settings, "shop", str(project.root / "in"), settings=settings).proposal
    assert not project.load("shop").failures
    selects = {
        t.name: f"select {', '.join(f'{c}::varchar' for c in t.columns)} from {t.relation}" for t in proposal.tables
    }
    return [project.rows(f"{select} order by _line") for _, select in sorted(selects.items())]


@pytest.mark.parametrize(
    ("name", "content", "settings", "expected"),
    [
        (
            "a.csv",
            "ga_id,v,w\n1.10,1987654321.1612345671,0.30000000000000004\n",
            {},
            [[("1.10", "1987654321.1612345671", "0.30000000000000004")]],
        ),
        ("a.csv", "t,n\n2025-01-01T00:00:00.123456789,1\n", {}, [[("2025-01-01T00:00:00.123456789", "1")]]),
        ("a.csv", "d,n\n2/22/18,5\n", {}, [[("2/22/18", "5")]]),
        ("a.csv", "d,n\n2/22/18,5\n", {"date_order": "mdy"}, [[("2018-02-22", "5")]]),
        ("a.csv", "w,n\nNULL,1\nx,NULL\n", {}, [[(None, "1"), ("x", None)]]),
        ("a.csv", "w;n\nZoë;1\n".encode("cp1252"), {"encoding": "cp1252"}, [[("Zoë", "1")]]),
        ("a.csv", "w;n\nZoë;1\n", {"encoding": "cp1252"}, [[("Zoë", "1")]]),
        ("a.csv", TRADES, {"footer_lines": "3"}, [[("T", "Data", "A", "1", "5"), ("T", "Data", "B", "2", "7")]]),
        (
            "a.csv",
            "n,eats,age\n,Response,Response\n" + PEOPLE,
            {},
            [[(str(n), "Rare", "30-44") for n in range(10, 20)]],
        ),
        ("a.json", '{"nodes": [{"n": 1}], "links": [{"a": 2}, {"a": 3}]}', {}, [[("2",), ("3",)], [("1",)]]),
        ("a.xlsx", workbook(A=[["n", "m"], [1, 2]], B=[["k", "l"], [3, 4]]), {}, [[("1", "2")], [("3", "4")]]),
        (
            "E1.2025-03-01-10.a1b2c3d4.gz",
            gzip.compress(b"#Version: 1\n#Fields: d n\n2025-03-01\t4\n"),
            {},
            [[("2025-03-01", "4")]],
        ),
        ("a.log", 'a 1 "b c"\n', {"format": "csv", "delimiter": " ", "header": "false"}, [[("a", "1", "b c")]]),
    ],
    ids=range(13),
)
def test_add_takes_every_row_and_every_digit(project, name, content, settings, expected):
    assert loaded(project, name, content, **settings) == expected


@pytest.mark.parametrize(
    ("name", "content", "choice"),
    [
        ("a.csv", "Report,Head,Name\nReport,Data,Q1\n" + TRADES, "`header_line: 3` and `footer_lines: 3`"),
        ("a.csv", "id,city\n1,2\n3,4\n\nsku,part,mass\n7,nut,1\n8,pin,2\n9,rod,3\n", "`header_line: 5`"),
        ("a.csv", "a,b,c\n" + "x,1,2\n" * 700 + "\nitem,price\nnut,3\n", "several tables"),
        ("a.csv", "n,name,age\nRespondent,Your name?,Your age?\n1,Al,3\n2,Bo,4\n3,Cy,5\n", "`header_rows: 2`"),
        ("a.csv", "w;n\nZoë;1\n".encode("cp1252"), "--set encoding=cp1252"),
        ("a.log", 'a 1 "b c"\n', "a.log tells a format"),
    ],
    ids=range(6),
)
def test_add_settles_no_doubt_by_guessing(project, name, content, choice):
    with pytest.raises(RowcallError) as error:
        loaded(project, name, content)
    assert choice in str(error.value)


@pytest.mark.parametrize(
    "top", ["# --\n# a, b\n# c\n# d\n\n", "# note\n" * 90, "// made by, me\n", "Site\nReport\nMarch\nAll users\n\n"]
)
def test_no_comment_or_title_is_taken_for_the_header(top):
    assert rows(read(f"{top}device,users\nphone,3\n")) == [{"device": "phone", "users": "3"}]
    assert rows(read("#,name\n1,Al\n")) == [{"unnamed_1": "1", "name": "Al"}]


def test_a_bare_null_is_no_value_only_where_every_text_is_quoted():
    text = '"n","w"\n1,NULL\n2,"NULL"\n3,""\n4,NA\n'
    assert [row["w"] for row in rows(read(text))] == [None, "NULL", None, None]
    assert [row["w"] for row in rows(read(text, unquoted_null=False))] == ["NULL", "NULL", None, "NA"]
    assert [row["w"] for row in rows(read('n,w\n1,NULL\n2,"a,b"\n3,c\n'))] == ["NULL", "a,b", "c"]
