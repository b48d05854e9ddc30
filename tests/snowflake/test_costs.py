import pytest

from tests.support.statement_counts import LIMITS, count_large_reads, count_small_tables

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]


@pytest.mark.parametrize("count", [count_small_tables, count_large_reads])
def test_the_statements_stay_within_their_limits(count, tmp_path, snowflake):
    counts = count(tmp_path / "shop", snowflake)
    assert {work: found for work, found in counts.items() if found > LIMITS[work]} == {}
