"""The rules of the code's shape that import-linter cannot hold."""

import ast
import re

from rowcall import api
from rowcall.scaffold.template import template_root

ROOT = template_root()


def test_flows_and_deployments_import_only_the_public_module():
    scripts = [*ROOT.glob("flows/*.py"), *ROOT.glob("deployments/*.py")]
    modules = {module for path in scripts for module in re.findall(r"(?:from|import) (rowcall\S*)", path.read_text())}
    assert modules == {"rowcall.api"}
    assert re.findall(r"^ *- (rowcall\.\w+)\.\w+:", (ROOT / "prefect.yaml").read_text(), re.MULTILINE) == [
        "rowcall.api"
    ]


def test_every_public_name_is_documented():
    documented = re.findall(
        r"^\| `@?(\w+)",
        (ROOT / "docs/flows.md").read_text().partition("## `rowcall.api`")[2].partition("\n## ")[0],
        re.MULTILINE,
    )
    assert sorted(documented) == sorted(api.__all__)


def test_the_architecture_lists_the_packages_in_the_order_that_is_held():
    layers = re.search(r"layers = (\[.*?\])", (ROOT / "pyproject.toml").read_text(), re.DOTALL)[1]
    held = [name for layer in reversed(ast.literal_eval(layers)) for name in layer.split(" | ")]
    section = (ROOT / "docs/architecture.md").read_text().partition("### Packages")[2].partition("\n#")[0]
    assert re.findall(r"^\| `(\w+)` \|", section, re.MULTILINE) == held


def test_queries_on_the_ledger_live_in_its_package():
    query = re.compile(r"\b(from|into|update|join) rowcall\.(?!yml)\w+\b(?!\.| import)|Relation\(\"rowcall\"")
    asking = {
        path.relative_to(ROOT / "src/rowcall").parts[0]
        for path in ROOT.glob("src/**/*.py")
        if query.search(path.read_text())
    }
    assert asking == {"ledger"}
