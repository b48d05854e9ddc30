"""The step of prefect.yaml that tells its deployments which target they are for."""

from rowcall.config.read import read_project


def choose_target() -> dict[str, str]:
    """ROWCALL_TARGET, or else the first in rowcall.yml. Wrong settings stop the deployment here."""
    return {"target": read_project().target}
