"""Parses a tiny project, so that forks of this process find dbt's first-time work done.

That work is its late imports, the generated code of its classes and the compiled Jinja of its own macros. None of it
depends on a project: each fork still parses the user's own, so it cannot miss an edit.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from dbt_common.clients.jinja import template_cache

from rowcall.dbt_project.project import DbtProject

_SETTINGS = {
    "dbt_project.yml": {"name": "warm_up", "profile": "warm_up"},
    "profiles.yml": {"warm_up": {"target": "memory", "outputs": {"memory": {"type": "duckdb", "path": ":memory:"}}}},
    "models/schema.yml": {
        "sources": [{"name": "raw", "tables": [{"name": "unread"}]}],
        "models": [{"name": "a_table", "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}]}],
    },
}


def warm_up_dbt() -> None:
    """A fork would wait for ever on threads that this leaves. So it opens no database, and its model is in Python:
    dbt's static parser of SQL starts a pool.
    """
    with TemporaryDirectory(prefix="rowcall-") as name:
        folder = Path(name)
        (folder / "models").mkdir()
        for path, content in _SETTINGS.items():
            (folder / path).write_text(yaml.safe_dump(content), encoding="ascii")
        (folder / "models" / "a_table.py").write_text("def model(dbt, session): return session", encoding="ascii")
        for _ in range(2):  # The second time it reads what the first has parsed, as a run does.
            manifest = DbtProject(folder, folder).manifest
    manifest.writable_manifest().to_dict(omit_none=False, context={"artifact": True})
    for macro in manifest.macros.values():
        template_cache.get_node_template(macro)  # By its text, so a macro that a project overrides is another.
