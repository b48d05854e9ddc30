"""Finds the environment's secrets in a state or in an error, by the names of their variables."""

import os
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|APIKEY|(^|_)(KEY|PAT|AUTH)($|_)", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/@:\s]*:([^/\s]+)@")
_SHORTEST = 8
"""A shorter text could stand in a cursor by chance."""


def _secrets() -> Iterator[tuple[str, str]]:
    """Gives each variable's name with the ways in which its secret may be spelled."""
    for name, value in os.environ.items():
        for secret in [*([value] if _SECRET_NAME.search(name) else []), *_PASSWORD_IN_URL.findall(value)]:
            if len(secret) >= _SHORTEST:
                yield from ((name, form) for form in {secret, quote(secret, safe=""), quote_plus(secret)})


def secret_in(text: str) -> str | None:
    """Names a variable whose secret the text holds."""
    return next((name for name, secret in _secrets() if secret in text), None)


def without_secrets(text: str) -> str:
    for name, secret in sorted(_secrets(), key=lambda each: -len(each[1])):
        text = text.replace(secret, f"${{{name}}}")
    return text
