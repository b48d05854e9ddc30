"""A sandbox is a database of its own beside the target's, from which it can read the target's and not write to it."""

import re
import shutil
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError


@dataclass(frozen=True)
class Sandboxes(ABC):
    """The sandboxes of a target, by their names. Each also has a folder on the machine that made it."""

    target: Project

    def project(self, name: str) -> Project:
        """Gives the same project, with the sandbox as its warehouse. Nothing is made yet."""
        if not re.fullmatch(r"[a-z0-9_]{1,64}", name):
            raise SettingsError("A sandbox's name has up to 64 lower-case letters, digits and _.")
        return self._with_database(replace(self.target, sandbox=name, is_default_target=False, lakehouse=None))

    def names(self) -> list[str]:
        """Lists those of this machine, and those that the warehouse knows of."""
        return sorted({folder.name for folder in self.project("any").state_dir.parent.glob("*/")} | self._elsewhere())

    def make(self, sandbox: Project) -> None:
        self._make_database(sandbox)
        sandbox.state_dir.mkdir(parents=True, exist_ok=True)

    def drop(self, name: str) -> bool:
        """Returns whether there was one."""
        was_there = self._drop_database(sandbox := self.project(name))
        if sandbox.state_dir.is_dir():
            shutil.rmtree(sandbox.state_dir)
        return was_there

    @abstractmethod
    def production_database(self) -> str | None:
        """What a sandbox calls the target's own database, or None if that is not made yet."""

    def reading_production(self) -> AbstractContextManager[None]:
        """Surrounds a sandbox's reading of the target's own database."""
        return nullcontext()

    def _elsewhere(self) -> set[str]:
        return set()

    @abstractmethod
    def _with_database(self, sandbox: Project) -> Project:
        """Points the settings of the warehouse, which are still the target's, at the sandbox's database."""

    @abstractmethod
    def _make_database(self, sandbox: Project) -> None: ...

    @abstractmethod
    def _drop_database(self, sandbox: Project) -> bool: ...
