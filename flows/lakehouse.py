"""Keeps the Delta tables of the raw, history, snapshot and published layers equal to the warehouse."""

from rowcall.api import Report, announce, flow, read_project, require_success, write_lakehouse


@flow(name="lakehouse", flow_run_name="lakehouse")
def lakehouse(target: str | None = None, check: bool = False) -> Report:
    """With `check`, it also looks at the files of the tables that have not changed, and deletes old files."""
    project = read_project(target)
    report = write_lakehouse(project, check=check)
    announce(project, report)
    require_success(report)
    return report


if __name__ == "__main__":
    lakehouse(check=True)
