"""Loads the Prefect block that a `credentials` setting names."""

from typing import TypeVar, cast

from prefect.blocks.core import Block

from rowcall.core.errors import SettingsError
from rowcall.prefect_internals import call_now

B = TypeVar("B", bound=Block)


def load_block(kind: type[B], name: str) -> B:
    try:
        return cast(B, call_now(kind.load, name))
    except ValueError:
        # A validation error would quote the block's fields, which are secrets.
        raise SettingsError(
            f"Prefect has no usable {kind.__name__} block named {name!r}. Create it, or take `credentials` "
            "out of rowcall.yml."
        ) from None
