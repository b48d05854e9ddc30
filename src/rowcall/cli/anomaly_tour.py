"""The demo's third part: a delivery in cents is stopped, and a lost row is found."""

import os
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

from rowcall.anomalies.profile import PUBLICATIONS_NEEDED
from rowcall.cli.adoption_tour import type_command
from rowcall.cli.console import say, showing_progress
from rowcall.config.read import read_project
from rowcall.demo import tills
from rowcall.operations.load import load
from rowcall.transform.build import build


def show_anomaly_and_trace(folder: Path) -> None:
    tills.write_project(folder)
    say(f"\nA project with no tests publishes {PUBLICATIONS_NEEDED} days of normal sales, in {folder.name}/", "bold")
    with chdir(folder), patch.dict(os.environ, ROWCALL_PROJECT=str(folder), ROWCALL_TARGET="local"):
        with showing_progress():
            for day in range(1, PUBLICATIONS_NEEDED + 1):
                tills.deliver(folder, day)
                load(project := read_project(), tills.SOURCE)
                build(project)
        say("\nThe next day's amounts come in cents. Readers never see them", "bold")
        tills.deliver(folder, PUBLICATIONS_NEEDED + 1, in_cents=True)
        type_command("run", exits=1)
        type_command("query", tills.QUERY)
        say("\nThe file is sent again, in euros", "bold")
        tills.deliver(folder, PUBLICATIONS_NEEDED + 1)
        type_command("run")
        say(f"\nWhere is sale {tills.LOST_SALE}?", "bold")
        type_command("trace", f"{tills.SOURCE}.sales", "--where", f"sale_id={tills.LOST_SALE}")
