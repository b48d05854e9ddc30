"""Allowances: which findings a project accepts, by a model's `meta` or in rowcall.yml."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase

from rowcall.config.audit import Allowance, ModelAllowance
from rowcall.core.wording import counted
from rowcall.dbt_project.graph import Node
from rowcall.ledger.findings import Finding


def is_for(allowance: ModelAllowance, node: Node) -> bool:
    return fnmatchcase(node.name.lower(), allowance.model.lower())


def wholly_allowed(allowances: Iterable[Allowance]) -> set[str]:
    """The checks that need not run."""
    return {allowance.check for allowance in allowances if not allowance.join and not allowance.has_tolerance}


def about(finding: Finding, allowances: Iterable[Allowance]) -> list[Allowance]:
    return [a for a in allowances if a.check == finding.check and (not a.join or a.join.lower() in finding.join_names)]


def not_allowed(findings: Iterable[Finding], allowances: Sequence[Allowance]) -> Iterator[Finding]:
    """One that has outgrown its allowance says so."""
    for finding in findings:
        excesses = [_excess(finding, allowance) for allowance in about(finding, allowances)]
        if not excesses:
            yield finding
        elif all(excesses):
            yield replace(finding, summary=f"{finding.summary} Its allowance is for at most {excesses[0]}.")


def _excess(finding: Finding, allowance: Allowance) -> str:
    if allowance.max_rows is not None and finding.rows > allowance.max_rows:
        return counted(allowance.max_rows, "row")
    if allowance.max_share is not None and finding.total and finding.rows / finding.total > allowance.max_share:
        return f"{allowance.max_share * 100:g}% of the rows"
    return ""


def unknown_models(allowances: Iterable[ModelAllowance], nodes: Sequence[Node]) -> Iterator[Finding]:
    for model in dict.fromkeys(a.model for a in allowances if not any(is_for(a, node) for node in nodes)):
        close = get_close_matches(model, [node.name for node in nodes], n=1)
        summary = f"An allowance names {model}, and the project has no such model."
        advice = f"Is it {close[0]}?" if close else "Fix it or remove it."
        yield Finding("", "unknown_allowance", "rowcall.yml", summary, advice)


def unknown_joins(node: Node, allowances: Iterable[Allowance], joins: Sequence[Sequence[str]]) -> Iterator[Finding]:
    """`joins` has the names of each join of the model. An allowance for many models need not fit each."""
    known = {name for names in joins for name in names}
    own = (a for a in allowances if not isinstance(a, ModelAllowance) or a.model.lower() == node.name.lower())
    for join in dict.fromkeys(a.join for a in own if a.join and a.join.lower() not in known):
        advice = f"Its joins: {', '.join(dict.fromkeys(names[0] for names in joins))}." if joins else "It has none."
        summary = f"An allowance names the join {join}, and the model has no such join."
        yield Finding(node.id, "unknown_allowance", node.name, summary, advice)
