"""Makes it as if files had never come: in raw tables, in the ledger and in the history that models keep."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass

from rowcall.config.project import Project
from rowcall.core.errors import TransientError
from rowcall.core.retries import attempts
from rowcall.core.wording import counted
from rowcall.dbt_project.project import DbtProject
from rowcall.ledger.builds import read_nodes
from rowcall.ledger.commands import record_command
from rowcall.ledger.connect import open_warehouse
from rowcall.ledger.profiles import AN_UNLOAD, explain_change
from rowcall.publishing.apply import apply
from rowcall.publishing.state import State
from rowcall.sources.kinds import open_source
from rowcall.sources.unloading import Unload
from rowcall.transform.dbt_session import DbtSession
from rowcall.transform.forgetting import Forgetting, find_forgettings, plan_forgetting
from rowcall.transform.takeover import require_own_ledger, take_over
from rowcall.warehouse.interface import Session

_ATTEMPTS = 5


class _Outdated(TransientError):
    """A load or a build has changed what the unload would cost."""


@dataclass(frozen=True)
class UnloadReport:
    """It holds no row values."""

    files: tuple[str, ...] = ()
    effects: tuple[str, ...] = ()
    losses: tuple[str, ...] = ()
    """The rows that cannot be restored, and the history that it costs."""
    failures: tuple[str, ...] = ()
    """The models that keep the rows."""
    notes: tuple[str, ...] = ()


def unload(
    project: Project,
    source: str,
    files: Sequence[str],
    show: Callable[[UnloadReport], None] = lambda _: None,
    ask: Callable[[], object] | None = None,
) -> UnloadReport:
    """Commits all of it at once. Readers see it after the next build.

    `show` first gets what will happen. `ask` follows, while no lock is held, and raises to stop it. If a load or a
    build changes the cost in the meantime, both are called again.
    """
    agreed = None
    for attempt in attempts(_Outdated, _ATTEMPTS):
        with attempt, open_source(project, source).plan_unload(files) as plan, ExitStack() as stack:
            if not plan.tables:
                show(report := UnloadReport(notes=tuple(plan.notes)))
                return report
            # By its path alone, a second attempt could take a corrected file that has just come.
            files = [name for table in plan.tables for name in table.names]
            for table in plan.tables:
                table.fetch(stack)
            for _ in range(2):
                with _locked(project, plan) as (db, state, models):
                    if not all(table.is_current(db.landing) for table in plan.tables):
                        break
                    report = _report(plan, models)
                    is_agreed = bool(agreed and (agreed.losses, agreed.failures) == (report.losses, report.failures))
                    if not is_agreed:
                        show(report)
                    if is_agreed or not ask:
                        _write(db, source, plan, state, models)
                        return report
                ask()
                agreed = report
            raise _Outdated(
                f"Loads kept changing {source}, and nothing was unloaded. Run `rowcall pause {source}` first."
            )
    raise AssertionError("The last attempt returns or raises.")


@contextmanager
def _locked(project: Project, plan: Unload) -> Iterator[tuple[Session, State, list[Forgetting]]]:
    """Tables that no build of this release has seen are first taken over, as by a build. That changes none."""
    dbt, warehouse = DbtProject.of(project), open_warehouse(project)
    arrivals = [arrival for table in plan.tables for arrival in table.arrivals]
    with warehouse.write() as db, chdir(dbt.folder):
        states = read_nodes(db)
        if not arrivals or (project.has_rowcall_layout and not states):
            yield db, State.of(db), []
            return
        require_own_ledger(db, project)
        session = DbtSession.open(project, dbt, warehouse, db)
        state = State.of(db, session.graph.databases)
        take_over(session, state, states)
        yield db, state, find_forgettings(session, state.ledger, arrivals)


def _report(plan: Unload, models: Sequence[Forgetting]) -> UnloadReport:
    costly = [model.text for model in models if model.is_a_loss and model.is_possible]
    return UnloadReport(
        files=tuple(dict.fromkeys(name for table in plan.tables for name in table.names)),
        effects=(*(line for t in plan.tables for line in t.effects), *(m.text for m in models if not m.is_a_loss)),
        losses=(*(line for table in plan.tables for line in table.losses), *costly),
        failures=tuple(model.text for model in models if not model.is_possible),
        notes=tuple(plan.notes),
    )


def _write(db: Session, source: str, plan: Unload, state: State, models: Sequence[Forgetting]) -> None:
    report = _report(plan, models)
    with ExitStack() as stack:
        writes = [stack.enter_context(table.prepare(db.landing)) for table in plan.tables]

        def take_rows_out() -> None:
            for write in writes:
                write()
            for arrival in (arrival for table in plan.tables for arrival in table.arrivals):
                explain_change(db, arrival.table, AN_UNLOAD)
            outcome = [f"Unloaded {counted(len(report.files), 'file')}.", *report.losses, *report.failures]
            record_command(db, f"unload {source} {' '.join(report.files)}", " ".join(outcome))

        apply(db, state, plan_forgetting(state.ledger, models), with_intent=take_rows_out)
