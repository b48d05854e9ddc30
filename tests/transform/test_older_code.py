"""Several checkouts share one warehouse. One that is behind never replaces what a newer one has built."""

import os
import shutil
import subprocess
from itertools import count

import pytest
from typer.testing import CliRunner

from rowcall.cli.app import app
from rowcall.cli.summaries import show_build
from rowcall.core.errors import RowcallError
from rowcall.operations.history import read_history
from tests.support.project import TestProject

TOTALS, NEW = "dbt/models/marts/sales/totals.sql", "dbt/models/marts/sales/newmart.sql"
_SECONDS = count(1_700_000_000)


class Checkout(TestProject):
    def git(self, *arguments):
        time = f"{next(_SECONDS)} +0000"
        command = ["git", "-c", "user.name=t", "-c", "user.email=t@example.test", *map(str, arguments)]
        environment = os.environ | {"GIT_COMMITTER_DATE": time, "GIT_AUTHOR_DATE": time}
        subprocess.run(command, cwd=self.root, env=environment, check=True, capture_output=True)

    def commit(self, files, *options):
        for path, text in files.items():
            self.write(path, text)
        self.git("add", "-A")
        self.git("commit", "-m", "Edit", *options)

    def clone(self, name, *options):
        self.git("clone", *options, f"file://{self.root}", self.root.with_name(name))
        return Checkout(self.root.with_name(name))

    def published(self):
        tables = self.rows("select table_name from information_schema.tables where table_schema = 'sales' order by 1")
        return self.value("from sales.totals"), [name for (name,) in tables]

    def causes(self):
        with self.warehouse.read() as db:
            return read_history(db)[0].causes


@pytest.fixture
def main(tmp_path):
    main = Checkout(tmp_path / "main")
    main.configure(targets={"local": {"warehouse": {"type": "duckdb", "path": str(tmp_path / "shared.duckdb")}}})
    main.git("init", "-b", "main")
    main.commit({TOTALS: "select 100 as total"})
    return main


def assert_refused(checkout):
    with pytest.raises(RowcallError, match=r"replace newer code with older.*--allow-older"):
        checkout.build()


def test_a_checkout_that_is_behind_is_refused_however_it_was_cloned(main):
    unfetched, shallow, branch = main.clone("a"), main.clone("b", "--depth=1"), main.clone("c")
    main.commit({TOTALS: "select 120 as total", NEW: "select 1 as n"})
    main.build()
    fetched = main.clone("d")
    fetched.git("checkout", "HEAD~1")
    branch.commit({"dbt/models/marts/sales/mine.sql": "select 1 as n"})
    for checkout in (fetched, unfetched, shallow, branch):
        assert_refused(checkout)
    branch.git("fetch")
    assert_refused(branch)
    assert main.published() == (120, ["newmart", "totals"])

    branch.git("rebase", "origin/main")
    branch.build()
    assert main.published() == (120, ["mine", "newmart", "totals"])


def test_a_revert_an_amended_commit_and_a_newer_shallow_clone_just_work_and_each_drop_is_named(main, capsys):
    main.commit({TOTALS: "select 120 as total", NEW: "select 1 as n"})
    main.build()
    main.commit({TOTALS: "select 121 as total", NEW: "select 2 as n"}, "--amend")
    main.build()
    assert main.published() == (121, ["newmart", "totals"])
    main.git("revert", "--no-edit", "HEAD")
    show_build(main.clone("worker", "--depth=1").build())
    assert main.published() == (100, ["totals"])
    assert "Dropped sales.newmart" in capsys.readouterr().out
    assert "dropped sales.newmart" in main.causes()


def test_older_code_is_built_when_the_user_says_that_it_is_meant(main, monkeypatch):
    main.commit({TOTALS: "select 120 as total"})
    main.build()
    main.git("checkout", "HEAD~1")
    assert_refused(main)
    monkeypatch.chdir(main.root)
    monkeypatch.setattr("rowcall.cli.work.Work.build", lambda work: main.build())
    assert CliRunner().invoke(app, ["build", "--allow-older"]).exit_code == 0
    assert main.published() == (100, ["totals"])
    assert main.value("select command from rowcall.commands") == "build --allow-older"
    assert not main.build().built


def test_a_copy_without_git_is_refused_once_other_code_has_replaced_its_own(main):
    shutil.rmtree(main.root / ".git")
    worker = Checkout(shutil.copytree(main.root, main.root.with_name("worker")))
    worker.build()
    main.write(TOTALS, "select 120 as total")
    main.build()
    assert_refused(worker)
    main.write(TOTALS, "select 100 as total")  # An edit that is undone by hand is new code.
    main.build()
    assert (main.published(), worker.build().built) == ((100, ["totals"]), ())


def test_history_says_that_a_build_had_uncommitted_edits(main):
    main.write("dbt/notes.txt", "dbt does not read this")
    main.build()
    assert main.causes()[-1].startswith("code at commit")
    main.write(NEW, "select 1 as n")
    main.build()
    assert main.causes()[-1].startswith("uncommitted edits on commit")
