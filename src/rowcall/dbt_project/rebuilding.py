"""Tells what makes a node due although neither its code nor its parents have changed."""

import re
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rowcall.config.base import Duration
from rowcall.core.errors import RowcallError

_COMMENT = re.compile(r"\{#.*?#\}|/\*.*?\*/|--[^\n]*", re.DOTALL)
_READS_THE_CLOCK = re.compile(
    r"\b(current_(date|time|timestamp|localtime|localtimestamp)|localtime|localtimestamp|run_started_at)\b"
    r"|\b(now|utcnow|today|age|curdate|getdate|sysdate|systimestamp|(get_current|transaction)_timestamp)\s*\(",
    re.IGNORECASE,
)
_CONFIG = re.compile(r"\{\{\s*config\s*\(.*?\)\s*\}\}", re.DOTALL)
_THIS = re.compile(r"\{[{%](?:(?![%}]\}).)*?\bthis\b(?!\.(database|schema|table|name|identifier)\b)", re.DOTALL)
_WATERMARK = re.compile(
    r"((?<!<)>=?|\bnot\s+(in|exists))[\s\w(]*\(\s*select\b(?:(?!\bfrom\b).)*\bfrom\s+\{\{\s*this\s*\}\}",
    re.DOTALL | re.IGNORECASE,
)
"""A filter that takes all new rows at once, as `id > (select max(id) from {{ this }})` does."""


def rebuild_every(node: Any, given: object, text: str, unobservable: str | None) -> tuple[timedelta | None, str]:
    """Gives the period and its reason. What cannot be watched is built each time, as by plain dbt.

    `given` is the node's own setting, and `text` all the code that it may run.
    """
    if given is not None:
        try:
            period = None if given in ("never", False) else TypeAdapter(Duration).validate_python(given)
        except ValidationError:
            raise RowcallError(
                f"{node.name}: meta.rowcall.rebuild_every takes a duration, such as 1h, or never."
            ) from None
        return period, "its `rebuild_every` has passed"
    if node.resource_type == "source" and "plugin" in {*node.source_meta, *node.meta, *(node.config.meta or ())}:
        unobservable = "a plugin reads it"
    elif str(getattr(node, "language", "")) == "python":
        unobservable = "Rowcall cannot tell what Python reads"
    elif node.resource_type in ("model", "snapshot", "test") and _READS_THE_CLOCK.search(_COMMENT.sub(" ", text)):
        unobservable = "it reads the clock"
    if unobservable:
        return timedelta(0), f"it is built every time: {unobservable}"
    if node.config.get("incremental_strategy") == "microbatch":
        return timedelta(hours=1 if str(node.config.batch_size) == "hour" else 24), "a new batch may have begun"
    return None, ""


def may_take_several_builds(node: Any, macros: str) -> bool:
    """Whether its next build may change it again, as for a model that takes one more week of a backlog each time."""
    if node.resource_type != "model" or node.config.materialized in ("view", "ephemeral"):
        return False
    code = node.raw_code + (macros if node.config.materialized == "incremental" else "")
    text = _CONFIG.sub(" ", _COMMENT.sub(" ", code))
    takes_all = not re.search(r"\b(limit|top|sample)\b", text, re.IGNORECASE)
    return bool(_THIS.search(_WATERMARK.sub(" ", text) if takes_all else text))
