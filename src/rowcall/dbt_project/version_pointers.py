"""Makes each `latest_version_pointer` of dbt 1.12 a view in the parsed project, so that it passes the gate.

dbt makes that view as it builds the latest version of a model, and lists it in no manifest.
"""

import re
from copy import deepcopy
from typing import Any

from rowcall.core.errors import SettingsError

POINTER = "__latest_version_pointer"


def add_version_pointers(manifest: Any, *, by_default: bool) -> None:
    for model in list(manifest.nodes.values()):
        settings = getattr(model.config, "latest_version_pointer", None)
        if settings and model.is_latest_version and (by_default if settings.enabled is None else settings.enabled):
            if any(id.endswith("generate_latest_version_pointer_alias") for id in _own_macros(manifest)):
                raise SettingsError(
                    "Rowcall cannot run your `generate_latest_version_pointer_alias`. "
                    f"Remove it, and give {model.name} a `latest_version_pointer.alias`."
                )
            settings.enabled = False
            view = _view_of(model, str(settings.alias or model.name).strip())
            manifest.nodes[view.unique_id] = view
            manifest.build_flat_graph()


def _own_macros(manifest: Any) -> list[str]:
    return [id for id, macro in manifest.macros.items() if macro.package_name != "dbt"]


def _view_of(model: Any, alias: str) -> Any:
    view, name = deepcopy(model), f"{model.name}_latest"
    view.unique_id, view.name, view.alias, view.fqn = model.unique_id + POINTER, name, alias, [*model.fqn[:-1], name]
    view.version = view.latest_version = None
    view.relation_name = re.sub(r'[^."]+("?)$', lambda end: alias + end[1], model.relation_name)
    view.raw_code = f"select * from {{{{ ref({model.package_name!r}, {model.name!r}, v={model.version!r}) }}}}"
    view.language, view.constraints, view.columns = "sql", [], {}
    view.depends_on.nodes, view.depends_on.macros = [model.unique_id], []
    view.contract.enforced = False
    view.config = type(model.config)(materialized="view", grants=model.config.grants, tags=model.config.tags)
    return view
