"""`rowcall check`: tries every connection and permission that a run needs, and loads nothing."""

from collections.abc import Iterator

from rowcall.config.project import Project
from rowcall.core.checks import CheckResult, ProblemsAndNote, run_check
from rowcall.core.wording import counted
from rowcall.dbt_project.project import DbtProject
from rowcall.enrich.providers import check_llm, has_model
from rowcall.ledger.connect import open_warehouse
from rowcall.sources.kinds import open_sources


def run_checks(project: Project) -> Iterator[CheckResult]:
    yield CheckResult("rowcall.yml", [], f"target {project.target}")
    warehouse = run_check("warehouse", lambda: (open_warehouse(project).check(), project.warehouse.type))
    yield warehouse
    for name, source in (sources := open_sources(project)).items():
        if source.settings.is_on:
            yield from source.check(has_warehouse=not warehouse.problems)
        else:
            yield CheckResult(name, [], "switched off, since its url is empty")
    if not warehouse.problems:
        yield run_check("dbt", lambda: _check_dbt(project))
    if project.lakehouse:
        from rowcall.lakehouse.update import check_lakehouse

        yield run_check("lakehouse", lambda: check_lakehouse(project))
    elif project.warehouse.reads_the_lakehouse and (project.enrichments or any(s.flow for s in sources.values())):
        from rowcall.lakehouse.landing import NO_LAKEHOUSE

        yield CheckResult("lakehouse", [NO_LAKEHOUSE])
    if project.enrichments:
        yield run_check("language model", lambda: (check_llm(project), "" if has_model(project) else "none is set up"))


def _check_dbt(project: Project) -> ProblemsAndNote:
    dbt, warehouse = DbtProject.of(project), open_warehouse(project)
    with warehouse.write() as db:
        dbt.write_profile(project, warehouse.dbt_profile())
        with warehouse.lend_to_dbt(db):
            dbt.install_packages()
            return [], counted(dbt.count_models(), "model")
