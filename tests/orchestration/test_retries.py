from unittest.mock import Mock

import pytest

from rowcall.core.errors import RowcallError, TransientError
from rowcall.core.retries import back_off, retried


@pytest.mark.parametrize(("error", "calls"), [(TransientError("away"), 4), (RowcallError("denied"), 1)])
def test_only_a_transient_error_is_retried_and_the_last_is_raised_as_it_is(error, calls, monkeypatch):
    monkeypatch.setattr("rowcall.core.retries.BACK_OFF", (0, 0, 0))
    work = Mock(side_effect=error)
    with pytest.raises(RowcallError) as raised:
        retried(lambda: work())()
    assert (raised.value, work.call_count) == (error, calls)


def test_the_pauses_grow_and_come_to_an_end():
    assert 1 <= back_off(1) < 4 <= back_off(2) < 15 <= back_off(3) < 20
    assert back_off(4) is None
