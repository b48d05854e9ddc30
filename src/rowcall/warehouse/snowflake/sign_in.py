"""Who signs in and where, from a Prefect block or from plain settings. Rowcall and dbt share the answer."""

import base64
import json
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from rowcall.config.warehouse import SnowflakeSettings
from rowcall.core.errors import SettingsError
from rowcall.core.extras import require_extra
from rowcall.dbt_project.profile import DbtProfile, without_secrets
from rowcall.dbt_project.snowflake_adapter import sign_in_arguments

_OWN_SIGN_IN = {"authenticator", "private_key", "token"}
_FOR_THE_CONNECTOR = {"client_session_keep_alive", "insecure_mode", "proxy_host", "proxy_port"}


@dataclass(frozen=True)
class SignIn:
    """The first two are keyed by the names that the connector and dbt-snowflake have in common."""

    plain: dict[str, Any]
    secrets: dict[str, str] = field(repr=False)
    profile: dict[str, Any] = field(default_factory=dict, repr=False)
    """The other settings of a dbt profile."""

    @property
    def query_tag(self) -> str:
        return str(self.profile.get("query_tag") or query_tag())

    def arguments(self) -> dict[str, Any]:
        """For the connector. dbt works out those of a profile's own way to sign in, such as a fresh OAuth token."""
        given = self.plain | self.secrets | {k: v for k, v in self.profile.items() if k in _FOR_THE_CONNECTOR}
        if not self.profile.keys() & _OWN_SIGN_IN:
            return given
        signed = sign_in_arguments(given | self.profile)
        return {name: value for name, value in given.items() if name not in self.secrets} | signed

    def dbt_profile(self, settings: SnowflakeSettings) -> DbtProfile:
        require_extra("Snowflake", "snowflake", "dbt.adapters.snowflake")
        target = {"schema": settings.schema_name, "threads": settings.threads, "query_tag": self.query_tag}
        return without_secrets({"type": "snowflake", **self.plain, **self.secrets, **self.profile, **target})


def read_sign_in(settings: SnowflakeSettings, root: Path) -> SignIn:
    who, secrets = _from_block(settings.credentials) if settings.credentials else _from_settings(settings, root)
    where = settings.model_dump(include={"role", "database", "warehouse", "host", "port", "protocol"})
    where["schema"] = settings.schema_name
    plain = {name: value for name, value in (*who.items(), *where.items()) if value}
    profile = {name: value for name, value in settings.profile.items() if value not in (None, "")}
    return SignIn(plain, {name: value for name, value in secrets.items() if value}, profile)


def query_tag() -> str:
    tag = {"app": "rowcall"}
    if "prefect.context" in sys.modules:  # Without it there is no flow, and Prefect is slow to import.
        from prefect.runtime import flow_run

        if flow_run.id:
            tag |= {"flow_run": flow_run.name, "flow_run_id": flow_run.id}
    return json.dumps(tag)


def _from_settings(settings: SnowflakeSettings, root: Path) -> tuple[dict[str, Any], dict[str, str | None]]:
    has_own_way = any(settings.profile.get(name) for name in _OWN_SIGN_IN)
    given = {
        "account": settings.account,
        "user": settings.user or settings.profile.get("authenticator"),
        "private_key_path": settings.private_key_path or settings.password or has_own_way,
    }
    if missing := [name for name, value in given.items() if not value]:
        raise SettingsError(
            f"The Snowflake warehouse in rowcall.yml has no {' and no '.join(missing)}. Set that there or in .env, "
            "or name a Prefect block in `credentials`."
        )
    who = {"account": settings.account, "user": settings.user}
    if not settings.private_key_path:
        secrets = {"password": settings.password}
        if settings.profile.get("private_key"):
            secrets["private_key_passphrase"] = settings.private_key_passphrase
        return who, {name: secret.get_secret_value() for name, secret in secrets.items() if secret}
    path = root / settings.folder / Path(settings.private_key_path).expanduser()
    passphrase = settings.private_key_passphrase
    try:
        key = serialization.load_pem_private_key(
            path.read_bytes(), passphrase.get_secret_value().encode() if passphrase else None
        )
    except OSError as error:
        # The setting is not quoted: a common slip is to put the key itself there.
        raise SettingsError(f"The file that `private_key_path` names cannot be read: {error.strerror}.") from None
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise SettingsError(
            f"{path} is no private key in PEM form, or `private_key_passphrase` does not fit it."
        ) from None
    der = key.private_bytes(serialization.Encoding.DER, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return who, {"private_key": base64.b64encode(der).decode()}


def _from_block(name: str) -> tuple[dict[str, Any], dict[str, str | None]]:
    require_extra("Snowflake", "snowflake", "prefect_snowflake")
    from prefect_snowflake.credentials import InvalidPemFormat, SnowflakeCredentials

    from rowcall.prefect_internals.blocks import load_block

    block = load_block(SnowflakeCredentials, name)
    who = {field: getattr(block, field) for field in ("account", "user", "role", "workload_identity_provider")}
    try:
        key = block.resolve_private_key()
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm, InvalidPemFormat):
        raise SettingsError(f"The private key of the block {name!r} cannot be read. Check its passphrase.") from None
    if key:
        return who, {"private_key": base64.b64encode(key).decode()}
    if block.authenticator != "snowflake":
        who["authenticator"] = block.endpoint if block.authenticator == "okta_endpoint" else block.authenticator
    secrets = {"password": block.password, "token": block.token}
    return who, {field: secret.get_secret_value() for field, secret in secrets.items() if secret}
