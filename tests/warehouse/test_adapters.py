"""What holds between the adapters and the rest of the code, beyond the imports that import-linter checks."""

import ast
import re
from pathlib import Path

import rowcall

SOURCE = Path(rowcall.__file__).parent
# The adapters, the place that chooses one, and the code that reads or writes a warehouse's settings.
MAY_ASK = ("warehouse/duckdb/", "warehouse/snowflake/", "warehouse/__init__.py", "config/", "scaffold/profile.py")


def asks_which_warehouse(node):
    if isinstance(node, ast.Compare | ast.MatchValue):
        return re.search(r"'(duckdb|snowflake)'", ast.unparse(node))
    return isinstance(node, ast.Call) and re.match(r"isinstance\(.*(DuckDB|Snowflake|LocalSession)", ast.unparse(node))


def test_nothing_outside_an_adapter_asks_which_warehouse_it_is():
    texts = {path.relative_to(SOURCE).as_posix(): path.read_text() for path in SOURCE.rglob("*.py")}
    asking = [
        f"{name}:{node.lineno}"
        for name, text in texts.items()
        if not name.startswith(MAY_ASK) and re.search("duckdb|snowflake|LocalSession", text, re.IGNORECASE)
        for node in ast.walk(ast.parse(text))
        if asks_which_warehouse(node)
    ]
    assert asking == []


def test_no_other_package_knows_of_damage_to_a_file():
    knowing = [path for path in SOURCE.rglob("*.py") if "WarehouseDamaged" in path.read_text()]
    assert {path.relative_to(SOURCE).parts[0] for path in knowing} == {"warehouse"}


def test_a_sandbox_finds_a_production_whose_path_starts_in_another_folder(project):
    project.configure(targets={"dev": {"warehouse": {"type": "duckdb", "folder": "data", "path": "shop.duckdb"}}})
    with project.warehouse.write():
        pass
    [attached] = project.warehouse.sandboxes.project("ann").warehouse.profile["attach"]
    assert attached["path"] == str(project.root.resolve() / "data" / "shop.duckdb")
