"""The audit's settings: the findings that a project accepts, and how often drift is looked for."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rowcall.config.base import Duration, Settings, Share

Check = Literal[
    "join_drops_rows",
    "join_multiplies_rows",
    "snapshot_key_repeats",
    "key_is_null",
    "column_too_narrow",
    "incremental_drift",
    "volume_anomaly",
    "null_anomaly",
    "value_anomaly",
    "check_crashed",
    "join_never_matches",
    "join_on_constant",
    "cast_loses_values",
    "unused_model",
    "source_not_loaded",
    "unreachable_dimension",
    "unknown_allowance",
    "not_checked",
]
"""In the order in which findings are listed."""

ANOMALIES = ("volume_anomaly", "null_anomaly", "value_anomaly")
"""The checks that compare a table with its own past."""
_COUNTING = (
    *ANOMALIES,
    *("join_drops_rows", "join_multiplies_rows", "snapshot_key_repeats"),
    *("key_is_null", "column_too_narrow", "incremental_drift", "cast_loses_values"),
)


class Allowance(Settings):
    """A finding that is accepted."""

    check: Check
    join: str | None = Field(None, min_length=1)
    """Only this join, by its alias or by the model or CTE that it joins. `cte.alias` tells two of one name apart."""
    max_rows: int | None = Field(None, ge=0)
    """Only while it is of at most this many rows."""
    max_share: Share | None = None
    """Only while it is of at most this share of the rows: 0.01 is one in a hundred."""
    reason: str | None = None
    """For those who read this later."""

    @model_validator(mode="after")
    def _fits_its_check(self) -> Self:
        if self.join and not self.check.startswith("join_"):
            raise ValueError(f"{self.check} is not about a join, so it takes no `join`")
        if self.has_tolerance and self.check not in _COUNTING:
            raise ValueError(f"{self.check} counts no rows, so it takes no `max_rows` or `max_share`")
        return self

    @property
    def has_tolerance(self) -> bool:
        return self.max_rows is not None or self.max_share is not None


class ModelAllowance(Allowance):
    model: str
    """The name of a model or snapshot, or source.table. `*` stands for any text."""


class AuditSettings(Settings):
    mode: Literal["hold", "warn"] = "hold"
    """With `warn`, no finding holds a model back."""
    allow: list[ModelAllowance] = []
    budget: float = Field(default=0.1, ge=0, allow_inf_nan=False)
    """On Snowflake, the share of dbt's time that checking large tables again may take."""
    drift_every: Duration = None
    """The least time between two sweeps that compare incremental models with their full refresh, such as `1d`."""
