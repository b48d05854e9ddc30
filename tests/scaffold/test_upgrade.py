"""`rowcall upgrade`, on projects that 0.1.0's own `init` made."""

import json
import shutil

import pytest

from rowcall.core.errors import SettingsError
from rowcall.scaffold import upgrade
from rowcall.scaffold.template import upgraded_files
from rowcall.scaffold.upgrade import require_current, upgrade_project
from tests.support.project import TestProject

RUN = """
from rowcall.config.read import read_project
from rowcall.files.load import load_files
from rowcall.transform.build import build
assert not load_files(read_project(), "shop").failures and not build(read_project()).failures
"""
ADD = "from rowcall.cli.app import app; app(['add', 'shop', 'landing'])"


@pytest.fixture(scope="module")
def made_by_release(released, tmp_path_factory):
    return released.init(tmp_path_factory.mktemp("old") / "project")


@pytest.fixture
def old(made_by_release, tmp_path):
    return TestProject(shutil.copytree(made_by_release.root, tmp_path / "project"))


def files(project):
    paths = (path for path in project.root.rglob("*") if path.is_file() and ".rowcall" not in path.parts)
    return {path.relative_to(project.root).as_posix(): path.read_bytes() for path in paths}


def tables(project):
    with project.warehouse.read() as db:
        return {str(r): db.rows(f"select * from {r} order by all") for r in db.relations() if r.schema != "rowcall"}


@pytest.mark.extended
def test_a_project_with_data_is_told_to_upgrade_and_then_runs_with_its_tables_unchanged(old, released, prefect):
    old.write("landing/orders_1.csv", "order_id,total\n1,5\n2,7\n")
    released.python(ADD, old.root)
    old.write(
        "dbt/models/marts/sales/totals.sql",
        "select sum(total) as total, now() as at from {{ ref('stg_shop__orders') }}",
    )
    released.python(RUN, old.root)
    before, own_files = tables(old), {name: text for name, text in files(old).items() if name not in upgraded_files()}

    for command in ("run", "serve", "check"):
        assert (
            old.cli(command, exits=2).stderr == "This project's files are from Rowcall 0.1.0: run `rowcall upgrade`.\n"
        )

    assert "Replaced flows/transform.py" in old.cli("upgrade").stdout
    after = files(old)
    assert all(after[name] == original.read_bytes() for name, original in upgraded_files().items())
    assert [name for name, text in own_files.items() if after[name] != text] == ["rowcall.schema.json"]
    assert "nothing new to load" in old.cli("run").stdout
    rebuilt = tables(old)
    assert rebuilt["raw_shop.orders"] == before["raw_shop.orders"] and rebuilt["sales.totals"][0][0] == 12
    assert before["sales.totals"] in [rows for name, rows in rebuilt.items() if name.startswith("rowcall_kept.")]
    assert "already" in old.cli("upgrade").stdout
    assert old.rows("select command from rowcall.commands") == [("upgrade",)]

    old.write("landing/orders_2.csv", "order_id,total\n3,1\n")
    assert "Published sales" in old.cli("run").stdout
    assert old.value("select total from sales.totals") == 13


@pytest.mark.extended
def test_an_edited_file_is_kept_and_shown_until_it_works(old, prefect):
    flow, macro = old.root / "flows/transform.py", old.root / "dbt/macros/incremental.sql"
    old.write("flows/transform.py", edited := flow.read_text() + "# mine\n")
    old.write("dbt/macros/incremental.sql", macro.read_text() + "-- mine too\n")
    old.write("flows/sweep.py", (old.root / "flows/sweep.py").read_bytes().replace(b"\n", b"\r\n"))  # That is no edit.
    shutil.rmtree(old.root / "infra")
    (old.root / "flows/load_azure.py").unlink()
    for _ in range(2):
        done = old.cli("upgrade", exits=1)
        assert all(line in done.stdout.splitlines() for line in ("-# mine", "--- mine too"))
        assert "Kept flows/sweep.py" not in done.stdout and "flows/transform.py uses rowcall.audit" in done.stderr
    assert (flow.read_text(), (old.root / "infra").exists()) == (edited, False)
    assert not (old.root / "flows/load_azure.py").exists()
    assert "flows/transform.py was written for another release" in old.cli("build", exits=2).stderr

    old.write("flows/transform.py", upgraded_files()["flows/transform.py"].read_text() + "# mine\n")
    assert "Kept flows/transform.py" in old.cli("upgrade").stdout


def test_an_upgrade_that_is_cut_off_at_any_file_is_finished_by_the_next(old, monkeypatch):
    write = upgrade._write

    def write_one(path, content):
        is_news = not path.exists() or path.read_bytes() != content
        write(path, content)
        if is_news:
            raise KeyboardInterrupt

    monkeypatch.setattr(upgrade, "_write", write_one)
    for _ in range(100):
        try:
            report = upgrade_project(old.root)
            break
        except KeyboardInterrupt:
            continue
    assert report.edited == {}
    assert all(files(old)[name] == original.read_bytes() for name, original in upgraded_files().items())


def test_a_new_project_records_its_release_and_needs_no_upgrade(project):
    require_current(project.root)
    assert not upgrade_project(project.root).has_changed
    record = json.loads((project.root / "rowcall.version.json").read_text())
    project.write("rowcall.version.json", json.dumps(record | {"version": "9.0.0"}))
    for command in (require_current, upgrade_project):
        with pytest.raises(SettingsError, match=r"is for Rowcall 9\.0\.0"):
            command(project.root)


def test_a_file_that_a_release_no_longer_has_goes_unless_it_was_edited(project):
    record = json.loads((project.root / "rowcall.version.json").read_text())
    for name, more in (("flows/gone.py", ""), ("flows/mine.py", "# mine\n"), ("../outside.py", "")):
        project.write(name, (project.root / "flows/sweep.py").read_text() + more)
        record["files"][name] = record["files"]["flows/sweep.py"]
    project.write("rowcall.version.json", json.dumps(record))
    report = upgrade_project(project.root)
    assert (report.removed, list(report.edited)) == (["flows/gone.py"], ["flows/mine.py"])
    assert (project.root / "../outside.py").exists()
