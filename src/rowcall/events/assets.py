"""Tells Prefect which tables a run has written, as assets: raw tables, enriched tables and published tables.

`@materialize` needs its assets before the work starts, and counts them all as written. Which tables a run changes is
known only afterwards, so this sends the decorator's event for just those.
"""

import re
from collections.abc import Collection

from prefect.events import emit_event

from rowcall.config.project import Project
from rowcall.core.relation import Relation

_MOST_UPSTREAM = 80  # An event has at most 100 related resources, and Prefect adds the run's own.
_LONGEST_KEY = 512


def asset_key(project: Project, table: Relation) -> str:
    """Gives a key such as `snowflake://analytics/sales/orders`."""
    warehouse = project.warehouse
    own = warehouse.database_name
    parts = (re.sub(r"[^\w$-]", "_", part) for part in (table.database or own, table.schema, table.name))
    return f"{warehouse.type}://{'/'.join(parts)}"[:_LONGEST_KEY]


def announce_asset(project: Project, table: Relation, upstream: Collection[Relation] = (), **metadata: object) -> None:
    related = [
        {"prefect.resource.id": asset_key(project, source), "prefect.resource.role": "asset"}
        for source in sorted(upstream)[:_MOST_UPSTREAM]
    ]
    related.append({"prefect.resource.id": "rowcall", "prefect.resource.role": "asset-materialized-by"})
    resource = {"prefect.resource.id": asset_key(project, table), "prefect.resource.name": str(table)}
    emit_event("prefect.asset.materialization.succeeded", resource, related=related, payload=metadata)
