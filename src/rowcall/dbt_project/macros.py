"""Finds the macros that a node may run. dbt lists only those that it calls by name."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from rowcall.dbt_project.graph import reach

_JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)


@dataclass
class Macros:
    manifest: Any
    _called: dict[str, str] = field(default_factory=dict)

    def called(self, node: Any) -> str:
        """Gives the text of the macros that dbt knows the node to call."""
        for id in set(node.depends_on.macros) - self._called.keys():
            self._called[id] = self._text(reach([id], self._calls))
        return "".join(self._called[id] for id in sorted(node.depends_on.macros))

    def named(self, node: Any) -> str:
        """Gives the text of the others whose names stand in its Jinja, as of one that is passed as a value."""
        called: set[str] = reach(node.depends_on.macros, self._calls)
        return self._text(self._reached(node) - called)

    def words(self, node: Any) -> set[str]:
        """Gives the words of its Jinja, and of the project's and its packages' macros that it may run."""
        return _words(_own_text(node)).union(*(self._words.get(id, ()) for id in self._reached(node)))

    def all(self) -> str:
        return self._text(set(self._own))

    def for_every_node(self) -> str:
        """Gives the text of the run's hooks, the materializations, and the macros that take the place of dbt's."""
        of_dbt = {macro.name for id, macro in self.manifest.macros.items() if id not in self._own} | {"ref", "source"}
        ids = (
            id
            for id, macro in self._own.items()
            if macro.name.startswith(("materialization_", "get_incremental_", "snapshot_"))
            or macro.name.rpartition("__")[2] in of_dbt
        )
        hooks = [node for _, node in sorted(self.manifest.nodes.items()) if node.resource_type == "operation"]
        reached = reach(ids, self._may_run).union(*map(self._reached, hooks))
        return "".join(hook.raw_code for hook in hooks) + self._text(reached)

    def is_own_materialization(self, name: str | None) -> bool:
        """Whether the project or a package defines it. One that only overrides dbt's `table` and the like is not."""
        kinds = ("default", self.manifest.metadata.adapter_type)
        is_defined = any(f"materialization_{name}_{kind}" in self._by_name for kind in kinds)
        return is_defined and name not in ("table", "view", "incremental", "seed", "snapshot")

    @cached_property
    def _own(self) -> dict[str, Any]:
        """The macros of the project and of its packages."""
        internal = ("dbt", f"dbt_{self.manifest.metadata.adapter_type}")
        return {id: macro for id, macro in self.manifest.macros.items() if macro.package_name not in internal}

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        return {id: _words(macro.macro_sql) for id, macro in self._own.items()}

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        ids = defaultdict(list)
        for id, macro in self._own.items():
            ids[macro.name].append(id)
        return dict(ids)

    def _reached(self, node: Any) -> set[str]:
        return reach([*node.depends_on.macros, *self._named_in(_words(_own_text(node)))], self._may_run)

    def _calls(self, id: str) -> list[str]:
        return list(self.manifest.macros[id].depends_on.macros) if id in self.manifest.macros else []

    def _may_run(self, id: str) -> list[str]:
        return [*self._calls(id), *self._named_in(self._words.get(id, set()))]

    def _named_in(self, words: set[str]) -> list[str]:
        return [id for word in words & self._by_name.keys() for id in self._by_name[word]]

    def _text(self, ids: set[str]) -> str:
        return "".join(self.manifest.macros[id].macro_sql for id in sorted(ids) if id in self.manifest.macros)


def _own_text(node: Any) -> str:
    hooks = (hook.sql for part in ("pre_hook", "post_hook") for hook in getattr(node.config, part, ()))
    return " ".join([getattr(node, "raw_code", ""), *hooks, str(getattr(node, "test_metadata", ""))])


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_JINJA.findall(text))))
