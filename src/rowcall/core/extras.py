"""Packages that only some projects need."""

from importlib.util import find_spec

from rowcall.core.errors import SettingsError


def require_extra(what: str, extra: str, *modules: str) -> None:
    """Name a package before its modules: looking for those imports it."""
    for module in modules:
        if not find_spec(module):
            raise SettingsError(
                f"{what} needs the package {module}, which is not installed. "
                f'In a clone of Rowcall, run `pip install ".[{extra}]"`.'
            )
