"""The trial's steps. Each does what a command does, and then compares the warehouse with what it should hold."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from rowcall.config.lakehouse import LakehouseSettings
from rowcall.config.project import Project
from rowcall.config.read import read_project
from rowcall.config.warehouse import AnyWarehouseSettings
from rowcall.core.errors import RowcallError, unredacted
from rowcall.lakehouse.landing import land_now
from rowcall.lakehouse.update import update_lakehouse
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.quarantine import count_bad_rows
from rowcall.operations.drift import request_comparison
from rowcall.operations.erase.run import erase, prepare
from rowcall.operations.history import diff_model
from rowcall.operations.load import load
from rowcall.operations.pause import set_pause
from rowcall.operations.rollback import roll_back
from rowcall.operations.status import read_status
from rowcall.operations.trial import files
from rowcall.operations.unload import unload
from rowcall.operations.verify import verify
from rowcall.transform.build import build
from rowcall.warehouse.interface import Warehouse


@dataclass
class Trial:
    project: Project

    @classmethod
    def create(cls, folder: Path, warehouse: AnyWarehouseSettings, lakehouse: LakehouseSettings | None) -> Self:
        """Without `lakehouse`, its Delta tables lie in the folder."""
        _write(folder, files.PROJECT)
        project = read_project("trial", folder)
        return cls(replace(project, warehouse=warehouse, lakehouse=lakehouse or project.lakehouse))

    def steps(self) -> dict[str, Callable[[], object]]:
        steps: dict[str, Callable[[], object]] = {
            "make the ledger": lambda: _require_none(self._warehouse.check()),
            "load files, and quarantine a bad row": self._load_first,
            "build, audit and publish a seed, views, a table, an incremental model and a snapshot": self._build_first,
            "merge, replace and append, with history and a new column": self._load_later,
            "publish a change, and run a post-hook after it": self._build_again,
            "compare the incremental model with its full refresh": self._look_for_drift,
            "compare the raw tables with their files": lambda: _require_none(verify(self.project, "trial").failures),
            "hold back what fails a test": self._hold_back,
            "unload a file": self._unload,
            "read the status and a diff, and roll back": self._roll_back,
            "erase a person": self._erase,
        }
        has_export = find_spec("deltalake") and not self.project.warehouse.reads_the_lakehouse
        return steps | ({"write Delta tables": self._write_delta} if has_export else {})

    def _load_first(self) -> None:
        self._load(files.FIRST_FILES)
        self._expect(
            "select id, amount, placed_at from raw_trial.orders order by id",
            (1, Decimal("10.50"), datetime(2024, 2, 29, 1, 2, 3, 456789)),
            (2, Decimal("20.00"), datetime(2024, 3, 10, 2, 30)),
        )
        self._expect("select item, price, since from raw_trial.prices", ("Größe \\N", 0.1, date(2024, 1, 31)))
        with self._warehouse.read() as db:
            if (bad := sum(count_bad_rows(db).values())) != 1:
                raise RowcallError(f"The quarantine has {bad} rows, and should have 1.")

    def _build_first(self) -> None:
        self._build()
        self._expect_total("30.50")

    def _load_later(self) -> None:
        self._load(files.LATER_FILES)
        self._expect("select id, note from raw_trial.orders order by id", (1, None), (2, "changed"), (4, "new"))
        self._expect("select count(*) from raw_trial.orders__history", (4,))
        self._expect("select item from raw_trial.prices where not _fivetran_deleted", ("cable",))
        self._expect("select count(*) from raw_trial.visits", (3,))

    def _build_again(self) -> None:
        self._build()
        self._expect_total("40.00")
        self._expect(f"select total from {self._schema}.totals_copy", (Decimal("40.00"),))
        self._expect(f"select count(*) from {self._schema}.order_history", (4,))

    def _look_for_drift(self) -> None:
        request_comparison(self.project, of_every_model=True)
        self._build()

    def _hold_back(self) -> None:
        self._load(files.BAD_FILE)
        if not any("no_negative_total" in failure for failure in build(self.project).failures):
            raise RowcallError("The build has not reported the failing test.")
        self._expect_total("40.00")

    def _unload(self) -> None:
        _require_none(unload(self.project, "trial", ["orders-3.csv"]).failures)
        self._expect("select amount from raw_trial.orders where id = 1", (Decimal("10.50"),))
        self._build()
        self._expect_total("40.00")

    def _roll_back(self) -> None:
        with self._warehouse.read() as db:
            read_status(db, self.project)
            diff_model(db, "orders")
        roll_back(self.project, "trial")
        self._expect_total("30.50")
        set_pause(self.project, "pipeline:trial", is_paused=False)

    def _erase(self) -> None:
        project = self.project if self.project.warehouse.reads_the_lakehouse else replace(self.project, lakehouse=None)
        _require_none(erase(project, prepare(project, "trial.orders", "email=kim@example.com")).left)
        self._expect("select count(*) from raw_trial.orders__history where id = 4", (0,))
        self._expect_total("35.50")

    def _write_delta(self) -> None:
        report = update_lakehouse(self.project)
        _require_none(report.failures)
        if (rows := {write.table: write.rows for write in report.written}).get("raw_trial.visits") != 3:
            raise RowcallError(f"It has written {rows}, and raw_trial.visits has 3 rows.")

    @cached_property
    def _warehouse(self) -> Warehouse:
        return open_warehouse(self.project)

    @property
    def _schema(self) -> str:
        return self.project.warehouse.schema_name

    def _load(self, contents: Mapping[str, str]) -> None:
        _write(self.project.root, contents)
        _require_none(load(self.project, "trial").failures)

    def _build(self) -> None:
        report = build(self.project)
        _require_none([*report.failures, *(f"{found.title}: {found.summary}" for found in report.findings)])

    def _expect_total(self, total: str) -> None:
        tables = f"select total, (select sum(amount) from {self._schema}.open_orders) from {self._schema}.totals"
        self._expect(tables, (Decimal(total), Decimal(total)))

    def _expect(self, query: str, *rows: tuple[object, ...]) -> None:
        land_now(self.project)
        with self._warehouse.read() as db:
            if (found := db.rows(query)) != list(rows):
                raise RowcallError(f"`{query}` gives {found}, and should give {list(rows)}.")


def _write(folder: Path, contents: Mapping[str, str]) -> None:
    for path, text in contents.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")


def _require_none(problems: Sequence[str]) -> None:
    if problems:
        raise RowcallError(" ".join(map(unredacted, problems)))
