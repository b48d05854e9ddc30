"""The demo, from a wheel, outside the checkout."""

import os
import subprocess
import sys
import zipfile
from decimal import Decimal
from pathlib import Path

from rowcall.template import template_root
from tests.support.project import DATA, TestProject, needs_data, rowcall


@needs_data
def test_a_wheel_runs_the_demo_on_the_real_data_and_leaves_a_project_that_works(tmp_path, prefect):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=template_root(), check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    os.environ["PYTHONPATH"] = str(site)
    found = subprocess.check_output([sys.executable, "-c", "from rowcall.template import *; print(template_root())"])
    assert Path(found.decode().strip()).is_relative_to(site)

    printed = rowcall("demo", "demo", "--data", DATA, cwd=tmp_path).stdout
    assert all(word in printed for word in ("s3://", "az://", "Postgres", "Shawshank", "report.html", "Try next"))
    project = TestProject(tmp_path / "demo")
    tables = ["movielens.fct_ratings", "movielens.dim_movies", "movielens.dim_users", "support.fct_tickets"]
    assert [project.value(f"select count(*) from {table}") for table in tables] == [100_836, 9_742, 610, 600]
    assert project.rows("select count(*), sum(line_total) from chinook.fct_invoice_lines") == [
        (2240, Decimal("2328.60"))
    ]

    (project.root / "samples/ratings-late.csv").rename(project.root / "landing/movielens/ratings-late.csv")
    assert "Built 4 models" in project.cli("run").stdout
    assert project.value("select count(*) from movielens.fct_ratings") == 100_837
    assert project.cli_json("status")["attention"] == []
