"""The name of a table or view."""

import csv
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True, order=True)
class Relation:
    """A table or view, by its lower-case names."""

    schema: str
    name: str
    database: str = ""
    """Empty for the target's own."""

    def __str__(self) -> str:
        parts = filter(None, (self.database, self.schema, self.name))
        return ".".join('"' + part.replace('"', '""') + '"' if {*part} & {*'."'} else part for part in parts)

    @classmethod
    def parse(cls, text: str) -> Self:
        """Undoes `str`."""
        *database, schema, name = next(csv.reader([text], delimiter="."))
        return cls(schema, name, *database)
