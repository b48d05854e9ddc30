"""The commands of docs/developing.md, as they stand there."""

import os
import re

import pytest

from tests.support.manual import run_page
from tests.support.project import TestProject

pytestmark = pytest.mark.extended


def test_the_page_leads_from_an_edit_to_a_merged_pull_request(prefect, tmp_path):
    who = {f"GIT_{role}_{part}": "dev" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
    printed = run_page("developing.md", tmp_path, **who, GIT_CONFIG_GLOBAL=os.devnull).stdout
    assert "no_refunds failed, in orders: 1 row" in printed
    assert re.search(r"orders +changed +0 +1 +2", printed) and "~ order_id 1: total 10 -> 20" in printed
    assert re.search(r"orders +model +it was edited", printed)
    assert (tmp_path / "ci" / "summary.md").read_text().startswith("### Rowcall: passed\n\n2 models of 2")
    assert TestProject(tmp_path / "acme").rows("from sales.orders order by 1") == [(1, 20), (2, 40)]
