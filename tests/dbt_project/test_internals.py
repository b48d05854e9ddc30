"""One package knows dbt's Python, and lists what it relies on."""

import ast
import inspect
import pkgutil
import re

import pytest

from rowcall.dbt_project.internals import RELIED_ON
from rowcall.scaffold.template import template_root

SOURCE = template_root() / "src/rowcall"


@pytest.mark.parametrize("name", [name for name in RELIED_ON if ".databricks." not in name])  # Those have their own.
def test_what_is_relied_on_is_there_and_takes_the_same_parameters(name):
    import dbt.cli.main  # noqa: F401  It imports the submodules that are named below a package.

    found, parameters = pkgutil.resolve_name(name), RELIED_ON[name]
    assert parameters is None or ", ".join(inspect.signature(found).parameters) == parameters


def imports_of_dbt(path):
    for node in ast.walk(ast.parse(path.read_text())):
        names = [f"{node.module}:{each.name}" for each in node.names] if isinstance(node, ast.ImportFrom) else []
        names += [each.name for each in node.names] if isinstance(node, ast.Import) else []
        yield from (name for name in names if re.match(r"dbt(_common)?\b", name))


def test_every_import_of_dbt_is_in_its_package_and_on_the_list():
    imported = {(path.parent.name, name) for path in SOURCE.rglob("*.py") for name in imports_of_dbt(path)}
    listed = {re.match(r"[^:]+:\w+", name)[0] for name in RELIED_ON}
    assert imported == {("dbt_project", name) for name in listed}


def test_no_other_package_reads_the_manifest():
    readers = {
        path.parent.name
        for path in SOURCE.rglob("*.py")
        if re.search(r"manifest\.(nodes|sources|macros|metadata)|dbt\.manifest\.", path.read_text())
    }
    assert readers == {"dbt_project"}
