"""Settings of a target's lakehouse."""

from pydantic import field_validator

from rowcall.config.base import OptionalText, Settings
from rowcall.config.files import BUCKET_KINDS


class LakehouseSettings(Settings):
    url: OptionalText
    """`s3://bucket/prefix`, `az://container/prefix` or a folder. Empty switches the lakehouse off."""
    credentials: OptionalText = None
    """The name of a Prefect credentials block. Without one, the SDK's usual variables apply."""
    exclude: tuple[str, ...] = ()
    """Tables to leave out, as `schema.table` with `*` for any text. A raw table takes its history with it."""
    include_protected: tuple[str, ...] = ()
    """Tables to write although a policy protects them in the warehouse, in the same form. The files are not masked."""

    @field_validator("exclude", "include_protected")
    @classmethod
    def _with_schemas(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if any("." not in pattern for pattern in patterns):
            raise ValueError("name each table with its schema, as in raw_shop.orders, raw_shop.* or *.orders")
        return tuple(pattern.lower() for pattern in patterns)

    @field_validator("url")
    @classmethod
    def _known_store(cls, url: str | None) -> str | None:
        scheme, is_url, rest = (url or "").partition("://")
        if is_url and (scheme not in BUCKET_KINDS or not rest.split("/")[0]):
            raise ValueError("use s3://bucket/prefix, az://container/prefix or a folder")
        if is_url and ("@" in rest.split("/")[0] or "?" in rest):
            raise ValueError("keep credentials out of the url: use `credentials` or the SDK's variables")
        if "%" in (url or ""):
            raise ValueError("Delta's readers take % for an escape; choose a name without it")
        return url and (url.rstrip("/") or url)

    @property
    def kind(self) -> str:
        scheme, is_url, _ = (self.url or "").partition("://")
        return BUCKET_KINDS[scheme] if is_url else "folder"
