"""A dbt project of many small models, adopted, beside a copy that plain dbt builds."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb
import yaml

from benchmarks.measure import DBT, PEERS, ROWCALL, Bench, Timing, timed

_DBT_BUILD = [*DBT, "build", "--profiles-dir", "."]
_SOURCES, _ROWS = 10, 100
_FILE = "shop.duckdb"


def adopted(bench: Bench) -> None:
    models, tested = 150, 50
    plain = _dbt_project(bench.folder / "plain", models, tested)
    timed(_DBT_BUILD, plain)
    ours, theirs = bench.folder / "adopted", shutil.copytree(plain, bench.folder / "dagster")

    def first_run(_: Path) -> Timing:
        shutil.rmtree(ours, ignore_errors=True)
        return _adopt(shutil.copytree(plain, ours))

    def dbt_build(_: Path) -> Timing:
        return timed(_DBT_BUILD, plain)

    def changed(sources: int, _: Path) -> Timing:
        return _run_after_a_change(ours, plain, sources)

    def dagster(selection: str, built: int) -> dict[str, Callable[[Path], Timing]]:
        command = [PEERS / "python", "-P", Path(__file__).with_name("dagster_build.py"), selection]
        return {"dagster-dbt": lambda _: timed(command, theirs, prints=f"\n{built} models")}

    timed(_DBT_BUILD, theirs)  # So that dbt has parsed the project in this folder.
    for what, run, peer in (
        ("the first run", first_run, {}),
        ("all due", partial(changed, _SOURCES), dagster("*", models)),
        ("one source changed", partial(changed, 1), dagster("m0*", models // _SOURCES)),
    ):
        work = f"An adopted project of {models} models and {2 * tested} tests: {what}"
        bench.in_turn(work, {"Rowcall": run, "`dbt build` of all": dbt_build, **peer})
        _expect_same_rows(ours, plain, models)


def disk(bench: Bench) -> None:
    models = 300
    plain = _dbt_project(bench.folder / "plain-disk", models, tested=0)
    _adopt(ours := shutil.copytree(plain, bench.folder / "adopted-disk"))
    timed(_DBT_BUILD, plain)
    _run_after_a_change(ours, plain, _SOURCES)
    timed(_DBT_BUILD, plain)
    _expect_same_rows(ours, plain, models)
    used, baseline = (sum(file.lstat().st_size for file in root.rglob("*.duckdb*")) / 1e6 for root in (ours, plain))
    work = f"Disk for {models} models of {_ROWS} rows, after two publications"
    print(f"| {work} | {used:,.0f} MB | plain dbt's file: {baseline:,.0f} MB ({used / baseline:.2f}×) |", flush=True)


def _dbt_project(root: Path, models: int, tested: int) -> Path:
    """Each source has a staging view and a chain of tables, each of which joins the one before to that view."""
    (root / "models").mkdir(parents=True)
    output = {"type": "duckdb", "path": _FILE, "threads": 4}
    tests = [{"name": "id", "data_tests": ["unique", "not_null"]}]
    for name, content in {
        "dbt_project.yml": {"name": "shop", "profile": "shop", "models": {"+materialized": "table"}},
        "profiles.yml": {"shop": {"target": "prod", "outputs": {"prod": output}}},
        "models/schema.yml": {
            "sources": [{"name": "raw", "tables": [{"name": f"t{number}"} for number in range(_SOURCES)]}],
            "models": [{"name": f"m{models - 1 - number}", "columns": tests} for number in range(tested)],
        },
    }.items():
        (root / name).write_text(yaml.safe_dump(content))
    for number in range(models):
        (root / "models" / f"m{number}.sql").write_text(
            f"{{{{ config(materialized='view') }}}} select * from {{{{ source('raw', 't{number}') }}}}"
            if number < _SOURCES
            else f"select id, staged.note, earlier.amount + 1 as amount from {{{{ ref('m{number - _SOURCES}') }}}}"
            f" as earlier left join {{{{ ref('m{number % _SOURCES}') }}}} as staged using (id)"
        )
    with duckdb.connect(root / _FILE) as db:
        db.execute("create schema raw")
        for number in range(_SOURCES):
            rows = f"select range as id, 'note ' || range as note, range * 7 as amount from range({_ROWS})"
            db.execute(f"create table raw.t{number} as {rows}")
    return root


def _adopt(root: Path) -> Timing:
    timed([*ROWCALL, "init", "rowcall", "--dbt", "."], root)
    return timed([*ROWCALL, "run"], root / "rowcall")


def _run_after_a_change(ours: Path, plain: Path, sources: int) -> Timing:
    """Both copies get a new row in so many sources, so that their models can be compared afterwards."""
    for root in (ours, plain):
        with duckdb.connect(root / _FILE) as db:
            for number in range(sources):
                db.execute(f"insert into raw.t{number} select count(*), 'new', 5 from raw.t{number}")
    return timed([*ROWCALL, "run"], ours / "rowcall")


def _expect_same_rows(ours: Path, plain: Path, models: int) -> None:
    """A time counts only if the work was done."""

    def rows(root: Path) -> list[object]:
        with duckdb.connect(root / _FILE, read_only=True) as db:
            return [db.sql(f"from main.m{number} order by id").fetchall() for number in range(models)]

    if rows(ours) != rows(plain):
        raise SystemExit("The adopted project's rows differ from plain dbt's.")
