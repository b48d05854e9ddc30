import subprocess
import sys
from unittest.mock import Mock

import pytest

from rowcall.core.errors import TransientError
from rowcall.orchestration.idle import idle_report
from rowcall.serving.server import may_be_configured
from tests.enrich.conftest import notes, server  # noqa: F401

RUN = """
import sys
from rowcall.cli.app import app
app(["run"], standalone_mode=False)
print("prefect" in sys.modules, "dbt" in sys.modules)
"""


def test_a_run_with_nothing_to_do_needs_neither_prefect_nor_dbt_and_one_with_work_is_left_to_the_flows(notes):  # noqa: F811
    def idle():
        stages = {"load_folder": {"source": "desk", "resync": None}, "transform": {}, "enrich": {"names": None}}
        return [flow for flow, given in stages.items() if idle_report(notes.settings, flow, given)]

    notes.hold("a")
    assert idle() == ["load_folder"]
    notes.build()
    notes.enrich()
    notes.build()
    assert idle() == ["load_folder", "transform", "enrich"]
    done = subprocess.run([sys.executable, "-P", "-c", RUN], cwd=notes.root, capture_output=True, text=True)
    assert done.stdout.startswith("desk: nothing new to load.\nNothing to build."), done.stderr
    assert done.stdout.endswith("False False\n")
    assert not (notes.root / ".rowcall" / "prefect").exists()

    assert not idle_report(notes.settings, "transform", {"full_refresh": True})
    assert not idle_report(notes.settings, "load_folder", {"source": "desk", "resync": []})
    notes.write("landing/notes.csv", "id,note\n1,b\n")
    assert idle() == ["transform", "enrich"]
    assert notes.rows("select note from raw_desk.notes") == [("a",)]
    notes.load("desk")
    assert idle() == ["load_folder"]

    flow = notes.root / "flows" / "load_folder.py"
    flow.write_text(flow.read_text() + "print('our own')\n")
    assert idle() == []


def test_what_a_load_has_to_say_once_is_left_to_its_flow(notes):  # noqa: F811
    notes.hold("a")
    notes.write("landing/stray.txt", "x")
    assert not idle_report(notes.settings, "load_folder", {"source": "desk"})
    assert notes.load("desk").notes == ("No table takes stray.txt.",)


def test_a_refusal_that_stands_fails_an_idle_load_too(notes):  # noqa: F811
    notes.write("landing/notes.csv", "note\na\n")
    failures = notes.load("desk").failures
    assert failures
    assert idle_report(notes.settings, "load_folder", {"source": "desk"}).failures == failures


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("prefect.toml", "[api]\nurl = 'http://127.0.0.1:1/api'"),
        ("pyproject.toml", "[tool.prefect]\napi.url = 'http://127.0.0.1:1/api'"),
        (".env", "PREFECT_API_URL=http://127.0.0.1:1/api"),
        ("home/profiles.toml", "active = 'a'\n[profiles.a]\nPREFECT_API_URL = 'http://127.0.0.1:1/api'"),
    ],
)
def test_a_server_that_a_file_names_is_noticed(project, monkeypatch, file, text):
    monkeypatch.chdir(project.root)
    monkeypatch.setenv("PREFECT_HOME", "home")
    assert not may_be_configured()
    project.write(file, text)
    assert may_be_configured()


def test_an_expected_error_is_left_to_the_flow_and_a_fault_is_not_hidden(notes, monkeypatch):  # noqa: F811
    def fail_with(error):
        monkeypatch.setattr("rowcall.sources.files.scan.Scanner.scan", Mock(side_effect=error))
        return idle_report(notes.settings, "load_folder", {"source": "desk"})

    assert fail_with(TransientError("The store is away.")) is None
    with pytest.raises(KeyError):
        fail_with(KeyError())
