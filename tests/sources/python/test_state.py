"""The cursor commits with its rows, whenever the function moves it."""

import os

import pytest

from rowcall.core import retries
from rowcall.operations.status import read_status
from rowcall.sources.python import load as loading
from tests.support.masking import holding

PAGES = """
import os

def page(n):
    if os.path.exists(f"fails-{n}"):
        raise ValueError("row-value-4711")
    return [{"id": 2 * n}, {"id": 2 * n + 1}]
"""
LOOP = "for n in range(state.get('next', 0), 3):\n    rows = page(n)\n"
STYLES = {
    "before": LOOP + "    state['next'] = n + 1\n    yield 't', rows[:1]\n    yield 't', rows[1:]",
    "after": LOOP + "    yield 't', rows\n    state['next'] = n + 1",
    "newest first": "for n in range(2, state.get('next', 0) - 1, -1):\n    state['next'] = 3\n    yield 't', page(n)",
}


@pytest.mark.parametrize("style", STYLES)
def test_a_function_that_fails_loses_and_doubles_nothing(crm, style):
    crm.reads(STYLES[style], PAGES)
    crm.project.write("fails-1", "")
    assert crm.failure().startswith("sources/crm.py:6 raised ValueError (details hidden")
    (crm.project.root / "fails-1").unlink()
    crm.load()
    assert not crm.load().changed
    assert (crm.ids(), crm.state) == ([0, 1, 2, 3, 4, 5], {"next": 3})


def test_a_load_goes_on_from_its_last_checkpoint_and_models_wait_for_the_first_to_end(crm):
    body = "    yield 't', [{'id': 2 * n}]\n    yield 't', page(n)[1:]\n    state['next'] = n + 1\n    yield state"
    crm.reads(f"for n in range(state.get('next', 0), 3):\n{body}", PAGES)
    crm.project.write("fails-2", "")
    assert "row-value-4711" in crm.failure().detail
    assert (crm.ids(), crm.state) == ([0, 1, 2, 3], {"next": 2})
    with crm.project.warehouse.read() as db:
        status = read_status(db, crm.project.settings)
    assert "The last load of crm failed" in status.attention[0] and status.tables[0].last_load is None
    assert holding(crm.project, "row-value-4711") == []
    (crm.project.root / "fails-2").unlink()
    assert crm.load().tables[0].rows_read == 2
    assert crm.ids() == [0, 1, 2, 3, 4, 5]
    with crm.project.warehouse.read() as db:
        status = read_status(db, crm.project.settings)
    assert not status.attention and status.tables[0].last_load


@pytest.mark.extended
def test_a_replace_that_is_cut_off_deletes_nothing(crm):
    crm.configure(t={"mode": "replace", "key": "id"})
    crm.load("yield 't', [{'id': n} for n in range(4)]")
    assert "SystemExit" in crm.failure("yield 't', [{'id': n} for n in range(3)]\nyield state\nraise SystemExit(0)")
    assert "would delete 4 of its 4 rows" in crm.failure("yield 't', []")
    assert crm.ids() == [0, 1, 2, 3]
    crm.load("yield 't', [{'id': 1}, {'id': 2}]\nyield state\nyield 't', [{'id': 3}]")
    assert crm.ids() == [1, 2, 3]


def test_a_run_that_another_has_overtaken_doubles_nothing(crm, monkeypatch):
    monkeypatch.setattr(retries, "BACK_OFF", (0,))
    crm.reads(STYLES["after"], PAGES)
    read = loading.read_source

    def while_a_run_on_another_machine_loads(*arguments):
        monkeypatch.setattr(loading, "read_source", read)
        loading._Attempt(crm.project.settings, "crm", loading._Result()).run()
        return read(*arguments)

    monkeypatch.setattr(loading, "read_source", while_a_run_on_another_machine_loads)
    assert not crm.load().changed
    assert crm.ids() == [0, 1, 2, 3, 4, 5]


@pytest.mark.extended
def test_rows_that_come_again_without_a_key_are_refused(crm):
    rows = "yield 't', [{'id': 1}, {'id': 2}]"
    crm.load(rows)
    assert "repeats 2 rows of its last load" in crm.failure()
    assert "repeats 2 rows" in crm.failure(f"{rows}\nstate['of another table'] = 1")
    crm.load("yield 't', [{'id': 2}, {'id': 3}]\nstate['n'] = 3")
    assert crm.ids() == [1, 2, 2, 3]
    crm.configure(t={"key": "id"})
    assert "its new key id cannot tell apart" in crm.failure()


@pytest.mark.extended
def test_a_resync_or_a_lost_table_reads_from_the_start_and_doubles_nothing(crm):
    crm.configure(keyed={"key": "id"})
    body = (
        "if not state:\n    state['done'] = True\n    for t in ('t', 'keyed', 'lost'): yield t, [{'id': n} for n in %s]"
    )
    crm.load(body % "(1, 2, 3)")
    crm.project.rows("drop table raw_crm.lost")
    crm.load(body % "(1, 2)")
    assert [crm.ids(table) for table in ("t", "keyed", "lost")] == [[1, 2], [1, 2, 3], [1, 2]]
    crm.load(resync=[])
    assert [crm.ids(table) for table in ("t", "keyed", "lost")] == [[1, 2]] * 3


def test_a_secret_reaches_neither_the_state_nor_an_error(crm):
    os.environ["CRM_TOKEN"] = "sk/live-4711"
    url = "import os, urllib.parse as u; url = 'https://crm/?key=' + u.quote_plus(os.environ['CRM_TOKEN'])\n"
    assert "holds the value of CRM_TOKEN" in crm.failure(url + "yield 't', [{'id': 1}]\nstate['next'] = url")
    assert "key=${CRM_TOKEN}" in crm.failure(url + "raise ValueError(url)").detail
    assert holding(crm.project, "live-4711") == []


@pytest.mark.extended
def test_a_function_that_breaks_the_contract_is_told_how(crm):
    for body, words in [
        ("pass", "returns NoneType"),
        ("yield [{'id': 1}]", "yields a list"),
        ("yield 't', {'data': [{'id': 1}]}", "The rows of t are a dict"),
        ("yield 't', [(1, 2)]", "A row of t is a tuple"),
        ("yield 't', [{'id': object()}]", "id holds a value of the type object"),
        ("yield 't', [{'+1': 1, '-1': 2}]", "Give one another with `rename`"),
        ("yield 'T', []\nyield 't', []", "would both be named t"),
        ("yield 't', [{'id': 1}]\nstate[1] = 2", "may hold only JSON"),
        ("state = {'n': 1}\nyield state", "the very `state`"),
        ("yield (", "raised SyntaxError"),
    ]:
        assert words in crm.failure(body)
    assert crm.ids() == []
