"""A warehouse in which a trial may do anything."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from rowcall.config.warehouse import AnyWarehouseSettings


@dataclass(frozen=True)
class Scratch:
    settings: AnyWarehouseSettings
    """For a project in a folder of its own."""
    version: str
    """The warehouse's name and release."""
    private: Mapping[str, str] = field(default_factory=dict, repr=False)
    """Each text that a report must not show, with what it is: an account, a user and so on."""
