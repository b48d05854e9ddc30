"""The commands that run the project's flows: once, or whenever data arrives."""

from typing import Annotated

import typer

from rowcall.cli.options import Sandbox, Target, project_for

Port = Annotated[int | None, typer.Option(min=1, max=65535, help="For the local server. Default: 4200, or a free one.")]


def run(target: Target = None) -> None:
    """Do everything that is due: load, build, enrich, and build the models that use the new answers."""
    from rowcall.cli.work import working

    with working(target) as work:
        work.run()


def load(
    sources: Annotated[list[str] | None, typer.Argument(metavar="[SOURCE]...", help="By default, all.")] = None,
    target: Target = None,
) -> None:
    """Load what is new or changed into the raw tables."""
    from rowcall.cli.work import working

    with working(target, sources or ()) as work:
        work.load(sources or ())


def build(
    select: Annotated[
        list[str] | None, typer.Option("--select", "-s", help="A dbt selector: also build these and all downstream.")
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="SELECTOR", help="Leave these models as they are, for this build.")
    ] = None,
    variables: Annotated[str | None, typer.Option("--vars", metavar="YAML", help="As for dbt, for this build.")] = None,
    event_time_start: Annotated[
        str | None, typer.Option(metavar="TIME", help="Backfill microbatch models from.")
    ] = None,
    event_time_end: Annotated[str | None, typer.Option(metavar="TIME", help="Up to, and not including.")] = None,
    full_refresh: Annotated[
        bool, typer.Option("--full-refresh", help="Rebuild the selected models, or all. Snapshots are kept.")
    ] = False,
    take_over: Annotated[
        bool, typer.Option("--take-over", help="Keep outside changes to snapshots and incremental models.")
    ] = False,
    allow_older: Annotated[
        bool, typer.Option("--allow-older", help="Build this code, though newer code has been built.")
    ] = False,
    target: Target = None,
) -> None:
    """Build and test the models that are due, and publish what passes."""
    from rowcall.cli.work import working
    from rowcall.transform.request import read_event_times, read_variables

    if more and not select:
        raise typer.BadParameter(f"Models are named as for dbt: rowcall build --select {' '.join(more)}")
    if more and exclude:
        raise typer.BadParameter("Put each selector in quotes, so that it is clear what is selected and what excluded.")
    read_variables(variables)  # Wrong usage starts no server.
    read_event_times(event_time_start, event_time_end)
    options = {
        "exclude": " ".join(exclude or ()),
        "vars": variables,
        "event_time_start": event_time_start,
        "event_time_end": event_time_end,
        "select": " ".join([*(select or ()), *(more or ())]),
        "full_refresh": full_refresh,
        "take_over": take_over,
    }
    with working(target) as work:
        if allow_older:
            from rowcall.transform.older_code import allow_older_code

            allow_older_code(work.project)
        work.build(**{name: value for name, value in options.items() if value})


def resync(
    what: Annotated[str, typer.Argument(metavar="SOURCE[.TABLE]")],
    moved: Annotated[bool, typer.Option("--moved", help="Accept that the url now names another place.")] = False,
    target: Target = None,
) -> None:
    """Read a source or one of its tables again, and reconcile the raw table."""
    from rowcall.cli.console import say
    from rowcall.cli.work import working

    source, _, table = what.partition(".")
    if moved and table:
        raise typer.BadParameter(f"A source moves as a whole: rowcall resync {source} --moved")
    with working(target, [source]) as work:
        if moved:
            from rowcall.sources.kinds import open_source

            say(open_source(work.project, source).accept_move())
        work.load([source], resync=[table] if table else [])


def dbt(context: typer.Context, sandbox: Sandbox = None, target: Target = None) -> None:
    """Run a dbt command with the target's connection, such as `rowcall dbt docs generate`. Nothing is published."""
    from rowcall.transform.passthrough import run_dbt

    raise typer.Exit(run_dbt(project_for(target, sandbox), context.args))


def serve(port: Port = None, target: Target = None) -> None:
    """Keep running, and load, build, enrich and publish whenever data arrives."""
    from rowcall.cli.serve import serve_project

    serve_project(project_for(target), port)


def deploy(target: Target = None) -> None:
    """Register the project's deployments with a Prefect work pool."""
    from rowcall.cli.serve import deploy_project

    deploy_project(project_for(target))


def listen(target: Target = None) -> None:
    """Watch the sources and send Prefect events, for a work pool."""
    from rowcall.cli.serve import listen_to_project

    listen_to_project(project_for(target))
