"""Names that Delta and Unity Catalog take."""

import re
from collections.abc import Collection, Sequence

from rowcall.core.digest import digest
from rowcall.core.relation import Relation
from rowcall.warehouse.export import UNFIT_FOR_A_NAME

_LONGEST_BYTES = 200


def column_names(names: Sequence[str]) -> list[str]:
    """One that Delta takes stays as it is, whatever the others become."""
    taken, chosen = {name for name in names if not UNFIT_FOR_A_NAME.search(name)}, list[str]()
    for name in names:
        if UNFIT_FOR_A_NAME.search(name) or name in chosen:
            name = "_".join(filter(None, UNFIT_FOR_A_NAME.split(name))) or "_"
            while name in taken:
                name += "_"
            taken.add(name)
        chosen.append(name)
    return chosen


def folder_of(table: Relation, taken: Collection[str]) -> str:
    """`<schema>/<table>`. The schema of another database has that in front."""
    schema = f"{table.database}__{table.schema}" if table.database else table.schema
    folder = f"{_plain(schema)}/{_plain(table.name)}"
    return f"{folder}_{digest(str(table))[:8]}" if folder in taken else folder


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]", "_", name).encode()[:_LONGEST_BYTES].decode(errors="ignore")
