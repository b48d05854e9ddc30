"""Writes manifest.json, run_results.json and sources.json where dbt would, with the names that readers use.

They hold no compiled SQL and no unredacted error, since either can quote a row.
"""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

from rowcall.core.attention import Attention
from rowcall.dbt_project.layer import NodeResult
from rowcall.dbt_project.project import DbtProject
from rowcall.dbt_project.relocation import Relocation

_SCHEMAS = "https://schemas.getdbt.com/dbt"


def artifacts_dir(dbt: DbtProject) -> Path:
    return dbt.folder / (os.environ.get("DBT_TARGET_PATH") or dbt.files.setting("target-path", "target"))


def manifest_text(relocation: Relocation) -> str:
    """Call it before dbt compiles anything."""
    with ExitStack() as stack:
        for node in (node for node in relocation.graph.published if node.home not in node.addresses):
            names: dict[str, Any] = {"schema": node.addresses[0].schema, "relation_name": relocation.address_name(node)}
            stack.enter_context(patch.multiple(relocation.manifest.nodes[node.id], **names))
        writable = relocation.manifest.writable_manifest()
        return json.dumps(writable.to_dict(omit_none=False, context={"artifact": True}), default=str)


def run_results_text(due: Iterable[str], results: Mapping[str, NodeResult], seconds: float) -> str:
    """A node that was due and has no result was skipped."""
    from dbt_common.invocation import get_invocation_id

    entries = [_result(id, results[id] if id in results else NodeResult("due")) for id in due]
    return _document(
        "run-results/v6", get_invocation_id(), results=entries, elapsed_time=seconds, args={"which": "build"}
    )


def _result(id: str, result: NodeResult) -> dict[str, Any]:
    own, test = result.of_dbt, result.failed_test
    response = getattr(own, "adapter_response", None) or {}
    return {
        "unique_id": id,
        "status": str(own.status) if own else "error" if result.status == "failed" else "skipped",
        "timing": [each.to_dict() for each in own.timing] if own else [],
        "thread_id": own.thread_id if own else "main",
        "execution_time": result.seconds or 0,
        "adapter_response": {key: response[key] for key in ("code", "rows_affected", "query_id") if key in response},
        "message": result.message,
        "failures": test.failures if test and test.counts_rows else 0 if own and str(own.status) == "pass" else None,
        **dict.fromkeys(("compiled", "compiled_code", "relation_name", "batch_results")),
    }


def sources_text(results: Iterable[dict[str, Any]]) -> str:
    return _document("sources/v3", None, results=list(results), elapsed_time=0)


def write_artifacts(dbt: DbtProject, texts: Mapping[str, str]) -> list[Attention]:
    """A reader finds the old file or the new one, and never half of one. Gives a warning if they cannot be written."""
    folder = artifacts_dir(dbt)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in texts.items():
            (new := folder / f"{name}.new").write_text(text, encoding="utf-8")
            new.replace(folder / name)
    except OSError as error:
        why = f"dbt's artifacts could not be written there: {error.strerror}. DBT_TARGET_PATH names another folder."
        return [Attention("warning", "folder", str(folder), why)]
    return []


def _document(schema: str, invocation_id: str | None, **parts: object) -> str:
    metadata: dict[str, object] = {
        "dbt_schema_version": f"{_SCHEMAS}/{schema}.json",
        "dbt_version": version("dbt-core"),
        "generated_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}",
        "invocation_id": invocation_id,
        "env": {},
    }
    return json.dumps({"metadata": metadata, **parts})
