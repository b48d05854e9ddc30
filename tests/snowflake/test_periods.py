import pytest

from tests.sources.files.test_repeats import costs, deliver, refused
from tests.support.stores import Folder, Shop

pytestmark = [pytest.mark.snowflake, pytest.mark.extended]


def test_a_repeat_is_refused_and_a_period_lets_the_newest_folder_win(project, tmp_path, snowflake):
    project.configure(targets={"local": {"warehouse": snowflake.settings}})
    shop, settings = Shop(project, Folder(tmp_path / "in")), {"mode": "partitions", "columns": {"day": "date"}}
    shop.table(**settings)
    deliver(shop, {"b/1.csv": costs(2)})
    shop.load()
    deliver(shop, {"a/1.csv": costs(3)})
    assert "100% of the rows of b" in refused(shop.load())["a/1.csv"]
    shop.table(**settings, period="day")
    shop.load()
    deliver(shop, {"c/1.csv": costs(4, 3)})
    assert not shop.load().refusals
    assert shop.live("_file") == [("a/1.csv",)] * 4 + [("c/1.csv",)] * 4
