"""Packages that only some projects need."""

from importlib.util import find_spec

from rowcall.core.errors import SettingsError


def require_deltalake(what: str) -> None:
    if not find_spec("deltalake"):
        raise SettingsError(
            f"{what} needs the package deltalake, which is not installed. "
            'In a clone of Rowcall, run `pip install ".[delta]"`.'
        )
