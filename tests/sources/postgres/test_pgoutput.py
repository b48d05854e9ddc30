"""The decoder, on what a real server sent."""

from itertools import accumulate

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowcall.sources.postgres.pgoutput import DamagedMessage, LoggedLayout, Messages, RowRun, decode
from rowcall.sources.postgres.tuples import decode_rows
from tests.support.postgres import new_database

UNCHANGED = ...


@pytest.fixture(scope="module")
def messages(postgres_cluster):
    """One transaction with every kind of message."""
    with new_database(postgres_cluster) as database:
        database.run(
            """create type mood as enum ('sad'); create table t (id int primary key, m mood, big text);
            alter table t alter big set storage external; create publication p for table t"""
        )
        database.run("select pg_create_logical_replication_slot('decoder', 'pgoutput')")
        database.run("select pg_replication_origin_create('far'), pg_replication_origin_session_setup('far')")
        database.run(
            """insert into t values (1, null, repeat('x', 2100)); update t set m = 'sad';
            update t set id = 2, big = ''; delete from t;
            select pg_logical_emit_message(true, 'other', 'x'); truncate t"""
        )
        options = "'proto_version', '1', 'publication_names', 'p', 'messages', 'true'"
        peek = f"pg_logical_slot_peek_binary_changes('decoder', null, null, {options})"
        return [bytes(row[0]) for row in database.rows(f"select data from {peek}")]


def rows_in(messages):
    """As OID, growth, old row, new row, and whether that lacks a value. Each message is decoded by itself."""
    ends = list(accumulate(map(len, messages)))
    block = Messages.of(bytearray(b"".join(messages)), *(pa.array(at, pa.int64()) for at in ([0, *ends][:-1], ends)))
    widths = {}
    for event in decode([block]):
        if isinstance(event, LoggedLayout):
            widths[event.oid] = len(event.columns)
        for place in range(event.first, event.first + event.count) if isinstance(event, RowRun) else ():
            [tuples] = decode_rows(event.rows.slice(place, 1), widths)
            columns = [
                zip(tuples.values(at).to_pylist(), tuples.unchanged(at).to_pylist(), strict=True) for at in range(3)
            ]
            rows = [[UNCHANGED if flag else value for value, flag in row] for row in zip(*columns, strict=True)]
            old, new = rows[0] if tuples.is_old[0].as_py() else None, None if tuples.is_old[-1].as_py() else rows[-1]
            growth = tuples.is_insert.true_count - tuples.is_delete.true_count
            yield tuples.oids[0].as_py(), growth, old, new, UNCHANGED in (new or ())


def rows_until_error(messages):
    rows = []
    with pytest.raises(DamagedMessage, match="is damaged"):
        for row in rows_in(messages):
            rows.append(row)
    return rows


def rows_of(messages):
    return list(rows_in(messages))


def test_a_whole_log_gives_its_rows(messages):
    assert {chr(message[0]) for message in messages} == set("BOYRIUDMTC")
    assert [row[1:] for row in rows_of(messages)] == [
        (1, None, [b"1", None, b"x" * 2100], False),
        (0, None, [b"1", b"sad", UNCHANGED], True),
        (0, [b"1", None, None], [b"2", b"sad", b""], False),
        (-1, [b"2", None, None], None, False),
    ]


def test_a_message_cut_anywhere_gives_no_row(messages):
    for index, message in enumerate(messages):
        earlier = rows_until_error(messages[:index]) if index else []
        for length in {*range(min(len(message), 80)), len(message) - 1}:
            assert rows_until_error([*messages[:index], message[:length], *messages[index + 1 :]]) == earlier


@settings(max_examples=100)
@given(st.data())
def test_a_message_with_bytes_to_spare_gives_no_row(messages, data):
    index = data.draw(st.integers(0, len(messages) - 1))
    longer = messages[index] + data.draw(st.binary(min_size=1))
    earlier = rows_until_error(messages[:index]) if index else []
    assert rows_until_error([*messages[:index], longer, *messages[index + 1 :]]) == earlier


@settings(max_examples=250)
@given(st.data())
def test_a_changed_byte_is_an_error_unless_the_message_is_still_whole(messages, data):
    """The format has no checksum. So what is accepted must be exactly what such rows would be sent as."""
    index = data.draw(st.sampled_from([i for i, message in enumerate(messages) if message[0] in b"IUD"]))
    damaged = bytearray(messages[index])
    damaged[data.draw(st.integers(0, min(len(damaged), 60) - 1))] ^= data.draw(st.integers(1, 255))
    log = [*messages[:index], bytes(damaged), messages[-1]]
    earlier = rows_until_error(messages[:index])
    try:
        oid, growth, old, new, _ = rows_of(log)[len(earlier)]
    except DamagedMessage:
        assert rows_until_error(log) == earlier
        return

    def sent(kind, values):
        fields = ({None: b"n", UNCHANGED: b"u"}.get(v) or b"t" + len(v).to_bytes(4) + v for v in values or ())
        return kind + b"\0\3" + b"".join(fields) if values else b""

    start = {1: b"I", 0: b"U", -1: b"D"}[growth] + oid.to_bytes(4)
    assert oid.to_bytes(4) == messages[index][1:5]
    assert damaged in [start + sent(kind, old) + sent(b"N", new) for kind in (b"K", b"O")]


@given(st.lists(st.binary(max_size=40), min_size=1, max_size=3))
def test_noise_gives_no_row(messages, noise):
    assert rows_until_error([messages[0], *noise]) == []
