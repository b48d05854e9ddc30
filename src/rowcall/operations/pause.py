"""Stops and resumes the loading of a source, and the publishing of a pipeline or of one model."""

from rowcall.config.project import Project
from rowcall.core.errors import SettingsError
from rowcall.ledger.builds import read_pipelines
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.pauses import PauseKind, read_pauses, set_paused
from rowcall.ledger.state import set_state
from rowcall.operations.rollback import UNDER_WAY, models_published_alone
from rowcall.transform.up_to_date import mark_out_of_date

_OUTCOMES = {
    ("source", True): "Paused the source {}: it will not be loaded.",
    ("source", False): "Resumed the source {}. The next run or sweep loads what has arrived.",
    ("pipeline", True): "Paused the pipeline {}: it is still built and checked, but not published.",
    ("pipeline", False): "Resumed the pipeline {}. The next run or sweep publishes it, if it passes.",
    ("model", True): "Paused the model {}: it and all downstream are still built and checked, but not published.",
    ("model", False): "Resumed the model {}. The next run or sweep publishes it and all downstream, if they pass.",
}


def set_pause(project: Project, given: str, *, is_paused: bool, reason: str = "") -> list[str]:
    """Says what it did. A name that a source and a pipeline share means both, unless it is like `source:NAME`."""
    wanted, _, name = given.rpartition(":")
    with open_warehouse(project).write() as db:
        standing = {(pause.kind, pause.name) for pause in read_pauses(db)}
        known: set[tuple[PauseKind, str]] = {("pipeline", each) for each in (*read_pipelines(db), *project.pipelines)}
        known |= {("source", each) for each, source in project.sources.items() if source.is_loaded_by_rowcall}
        named = sorted(key for key in known | standing if key[1] == name and wanted in ("", key[0]))
        models = {("model", model.name) for model in models_published_alone(db).values()}
        if not named and ("model", name) in models and wanted in ("", "model"):
            named = [("model", name)]
        if not named:
            names = ", ".join(sorted({each for _, each in known})) or "none"
            raise SettingsError(
                f"{given} is no pipeline, no model of `main`, and no source that Rowcall loads. There are: {names}."
            )
        changed = [kind for kind, _ in named if ((kind, name) in standing) != is_paused]
        outcomes = [_OUTCOMES[kind, is_paused].format(name) for kind in changed]
        if not outcomes:
            return [f"{given} is {'paused already' if is_paused else 'not paused'}."]
        with db.transaction():
            for kind in changed:
                set_paused(db, kind, name, is_paused, reason)
            if changed != ["source"]:
                set_state(db, UNDER_WAY.format(name), "")
                mark_out_of_date(db)
            record_command(db, f"{'pause' if is_paused else 'resume'} {given}", " ".join([*outcomes, reason]).strip())
        return outcomes
