"""`rowcall init` and `rowcall demo`, which make a project."""

from pathlib import Path
from typing import Annotated

import typer

from rowcall.cli.console import say, showing_progress
from rowcall.core.errors import RowcallError, SettingsError


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where the project goes.")],
    empty: Annotated[bool, typer.Option("--empty", help="Leave out the example pipelines.")] = False,
    dbt: Annotated[Path | None, typer.Option(metavar="PATH", help="A dbt project to adopt, as it is.")] = None,
    profiles_dir: Annotated[Path | None, typer.Option(metavar="PATH", help="The folder of profiles.yml.")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="The dbt target to use by default.")] = None,
) -> None:
    """Make a new project: with the example pipelines, with none, or around a dbt project of your own."""
    if dbt:
        _adopt(folder, dbt, profiles_dir, target)
        return
    if profiles_dir or target:
        raise SettingsError("`--profiles-dir` and `--target` are for the dbt project that `--dbt` names.")
    new_project(folder, examples=not empty)
    say(f"Made a project in {folder}. Next:", "bold")
    say(f"  cd {folder}")
    say("  rowcall add NAME URL" if empty else "  (put files into landing/movielens/, or `rowcall add NAME URL`)")
    say("  rowcall run")


def _adopt(folder: Path, dbt: Path, profiles_dir: Path | None, target: str | None) -> None:
    from rowcall.scaffold.adopt import adopt_project

    adoption = adopt_project(folder, dbt, profiles_dir=profiles_dir, target=target)
    say(
        f"Set Rowcall up around the dbt project in {dbt.resolve()}. Its targets: {', '.join(adoption.targets)}.", "bold"
    )
    for note in adoption.notes:
        say(f"  {note}", "yellow")
    is_read = _describe_gate(folder, next(iter(adoption.targets)))
    say("\nNext:", "bold")
    if folder.resolve() != Path.cwd():
        say(f"  cd {folder}")
    say("  rowcall run" if is_read else "  (fix that error)\n  rowcall check\n  rowcall run")


def _describe_gate(folder: Path, target: str) -> bool:
    """False if the project cannot be read yet."""
    from rowcall.config.read import read_project
    from rowcall.transform.overview import describe_gate

    try:
        with showing_progress():
            lines = describe_gate(read_project(target, folder))
    except RowcallError as error:
        say("\nThe set-up is complete, but Rowcall cannot list the models until this error is fixed:", "yellow")
        say(error.detail)
        return False
    say("\n" + "\n".join(lines))
    return True


def new_project(folder: Path, *, examples: bool) -> None:
    from rowcall.config.read import read_project
    from rowcall.dbt_project.project import DbtProject
    from rowcall.ledger.connect import open_warehouse
    from rowcall.scaffold.template import create_project

    create_project(folder, examples=examples)
    project = read_project("local", folder)
    for name, source in project.sources.items():
        if source.kind == "folder":
            (folder / "landing" / name).mkdir(parents=True, exist_ok=True)
    DbtProject.of(project).write_profile(project, open_warehouse(project).dbt_profile())


def demo(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the project goes.")] = Path("rowcall-demo"),
    data: Annotated[
        Path | None, typer.Option(metavar="FOLDER", exists=True, file_okay=False, help="The real data sets.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Then run `serve`, with new data arriving.")] = False,
) -> None:
    """Run the example pipelines end to end, adopt a dbt project and roll it back, and leave both to explore."""
    from rowcall.cli.tour import run_demo

    run_demo(folder, data, live=live)
