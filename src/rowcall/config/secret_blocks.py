"""Sets the environment variables that a target's `secrets` take from Prefect's Secret blocks."""

import json
import os
import re
from functools import cache

from rowcall.core.errors import SettingsError, TransientError

_replaced: dict[str, str | None] = {}
"""What each variable held before a block's value took its place."""


def export_secrets(target: str, blocks: object, *, needs_server: bool) -> None:
    """Replaces the secrets of the target that this process read last, so that no target gets another's.

    Without `needs_server`, a machine that knows no Prefect server uses its own variables.
    """
    values = _read(f"rowcall.yml: targets.{target}.secrets", blocks, needs_server) if blocks else {}
    for variable in _replaced.keys() - values.keys():
        if (before := _replaced.pop(variable)) is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = before
    for variable, value in values.items():
        _replaced.setdefault(variable, os.environ.get(variable))
        os.environ[variable] = value


def _read(place: str, blocks: object, needs_server: bool) -> dict[str, str]:
    """No error quotes a block's name: a common slip is to put the secret itself there."""
    if not isinstance(blocks, dict) or not all(re.fullmatch(r"\w+", str(name), re.ASCII) for name in blocks):
        raise SettingsError(f"{place}: name a Secret block for each variable, such as `SHOP_URL: shop-url`")
    for variable, block in blocks.items():
        if not (isinstance(block, str) and re.fullmatch(r"[a-z0-9-]+", block)):
            raise SettingsError(f"{place}.{variable}: a block's name has lower-case letters, digits and -")
    from prefect.settings import get_current_settings  # Prefect is slow to import.

    if not (server := get_current_settings().api.url):
        if needs_server:
            raise SettingsError(f"{place}: set PREFECT_API_URL to the Prefect server that has these blocks")
        return {}
    return {str(variable): _value(server, block, f"{place}.{variable}") for variable, block in blocks.items()}


@cache
def _value(_server: str, block: str, place: str) -> str:
    """Asks the server once for each process, and so once for each run."""
    import httpx
    from prefect import get_client
    from prefect.exceptions import ObjectNotFound

    try:
        with get_client(sync_client=True) as client:
            value = client.read_block_document_by_name(block, "secret", include_secrets=True).data.get("value")
    except ObjectNotFound:
        value = None
    except httpx.HTTPStatusError as error:
        kind = TransientError if error.response.is_server_error else SettingsError
        raise kind(f"{place}: Prefect answered {error.response.status_code}. Check PREFECT_API_KEY.") from None
    except (httpx.HTTPError, RuntimeError):  # The text can hold the server's address, and so a password.
        raise TransientError(f"{place}: the Prefect server cannot be reached. Check PREFECT_API_URL.") from None
    if value in (None, ""):
        raise SettingsError(
            f"{place}: Prefect has no Secret block of that name with a value. `python deployments/blocks.py` saves one."
        )
    return value if isinstance(value, str) else json.dumps(value)
