"""The demo, from a wheel, outside the checkout."""

import os
import re
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

import pytest

from rowcall.scaffold.template import template_root
from tests.support.project import DATA, TestProject, needs_data, rowcall

pytestmark = pytest.mark.extended


@pytest.fixture
def wheel(tmp_path):
    """The commands of the test come from it."""
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=template_root(), check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    os.environ["PYTHONPATH"] = str(site)
    code = "from rowcall.scaffold.template import template_root; print(template_root())"
    assert Path(subprocess.check_output([sys.executable, "-c", code], text=True).strip()).is_relative_to(site)


def test_a_wheel_runs_the_demo_on_the_samples_and_leaves_a_project_that_works(wheel, tmp_path, prefect):
    printed = rowcall("demo", "demo", cwd=tmp_path).stdout
    assert all(word in printed for word in ("s3://", "az://", "Postgres", "report.html", "Try next"))
    euros = re.findall(r"^2026-03-03 +2 +(\S+)", printed, re.MULTILINE)
    assert euros == ["19.3", "1930.0", "19.3"]  # After the bad row, after the wrong edit, and after the rollback.
    assert "error: value_anomaly in tills.sales" in printed and "sales_11.csv" in printed
    assert "lost at: status = 'paid'" in printed.replace("where ", "")
    project = TestProject(tmp_path / "demo")
    pairs = {
        "movielens.fct_ratings": "raw_movielens.ratings",
        "chinook.fct_invoice_lines": "raw_chinook.invoice_line",
        "support.fct_tickets": "raw_support.tickets",
    }
    rows = {mart: project.value(f"select count(*) from {mart}") for mart in pairs}
    assert all(rows.values())
    assert rows == {mart: project.value(f"select count(*) from {raw}") for mart, raw in pairs.items()}
    assert project.value("select count(*) from chinook.dim_track where track_id = 1") == 3
    assert "changed twice" in printed

    (project.root / "samples/ratings-late.csv").rename(project.root / "landing/movielens/ratings-late.csv")
    # Four rest on the ratings. Four of chinook's read their own rows, and so run until a build leaves them as they are.
    assert "Built 8 models" in project.cli("run").stdout
    assert project.value("select count(*) from movielens.fct_ratings") == rows["movielens.fct_ratings"] + 1
    assert project.cli_json("status")["attention"] == []
    (project.root / "rowcall.version.json").unlink()  # So that the wheel's record of 0.1.0 is read.
    assert "Kept" not in project.cli("upgrade").stdout


@needs_data
@pytest.mark.slow
def test_the_demo_runs_on_the_real_data(tmp_path, prefect):
    assert "Shawshank" in rowcall("demo", "demo", "--data", DATA, cwd=tmp_path).stdout
    project = TestProject(tmp_path / "demo")
    tables = ["movielens.fct_ratings", "movielens.dim_movies", "movielens.dim_users", "support.fct_tickets"]
    assert [project.value(f"select count(*) from {table}") for table in tables] == [100_836, 9_742, 610, 600]
    assert project.rows("select count(*), sum(line_total) from chinook.fct_invoice_lines") == [
        (2240, Decimal("2328.60"))
    ]
