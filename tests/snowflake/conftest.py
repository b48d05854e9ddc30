import pytest

from tests.support.snowflake import snowflake  # noqa: F401
from tests.support.stores import Folder, Shop


@pytest.fixture
def shop(project, snowflake, tmp_path):  # noqa: F811
    """A table without a key, in which a row loaded twice would show. It holds one row."""
    shop = Shop(snowflake.use(project, network_timeout="1s"), Folder(tmp_path / "landing"))
    shop.table(columns={"id": "integer"}, max_bad_rows=0.5)
    shop.put("1.csv", "id\n1\n")
    shop.load()
    return shop
