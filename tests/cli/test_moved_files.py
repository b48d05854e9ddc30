"""The commands, for a source of files whose url has moved."""

import pytest


@pytest.mark.extended
def test_resync_accepts_the_move_and_status_counts_the_overruled_rows(project, prefect):
    for year in ("2025", "2026"):
        project.write(f"in/{year}/part-0.csv", f"id,v\n0,{year}\n{year},a\n")
    for year in ("2025", "2026"):
        project.configure(sources={"shop": {"url": f"in/{year}", "tables": {"t": {"files": "*", "key": ["id"]}}}})
        if year == "2025":
            project.load("shop")
    assert "now follows" in project.cli("resync", "shop", "--moved").stdout
    assert project.rows("select id, v from raw_shop.t order by id") == [("0", "2026"), ("2025", "a"), ("2026", "a")]
    assert "overrules 1 loaded row" in project.cli("status").stdout
