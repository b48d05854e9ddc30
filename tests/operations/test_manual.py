"""The commands of docs/on-call.md, as they stand there."""

import re

import pytest

from tests.support.manual import run_page
from tests.support.project import TestProject

pytestmark = pytest.mark.extended


def test_the_page_takes_back_a_wrong_file_and_overrules_a_test(prefect, tmp_path):
    printed = run_page("on-call.md", tmp_path).stdout
    assert re.search(r"orders \(2 to 3\) +files shop: orders_2.csv", printed)
    assert "1 added, 0 removed, 1 changed" in printed
    assert "The source shop is paused (the vendor is looking into it)" in printed
    assert "Overridden for this build: test no_refunds failed" in printed
    assert re.findall(r"^ +(\d) +(\w+)@example.com +(-?\d+)$", printed.rpartition("order_id")[2], re.MULTILINE) == [
        ("2", "bo", "20"),
        ("4", "di", "-5"),
    ]
    project = TestProject(tmp_path / "acme")
    assert project.rows("from duckdb_tables() where schema_name = 'sales'") == []
    commands = [
        command.split()[0] for (command,) in project.rows("select command from rowcall.commands order by ran_at")
    ]
    assert commands == ["rollback", "unload", "resume", "pause", "resume", "publish", "erase", "drop"]
