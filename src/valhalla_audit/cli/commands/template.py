"""`valhalla template list|show|check`"""

from pathlib import Path
from typing import Annotated

import typer

from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    group = typer.Typer(help="List, show and check the templates that describe frameworks.", no_args_is_help=True)
    group.command("list")(list_templates)
    group.command()(show)
    group.command()(check)
    app.add_typer(group, name="template")


def list_templates(
    source: Annotated[Path | None, typer.Option(metavar="DIR", help="Mark those that apply to this source.")] = None,
) -> None:
    """List the built-in templates."""
    from valhalla_audit.templates import loader

    signs = {}
    if source is not None:
        from valhalla_audit.pipeline.starter import detected_in

        signs = detected_in(source)
    names = loader.built_in_names()
    width = max(map(len, names))
    for name in names:
        say(f"{name:{width}}  {loader.built_in(name).template.description}")
        if name in signs:
            say(f"{'':{width}}  applies to {source}, which has {signs[name]}")


def show(name: Annotated[str, typer.Argument(metavar="NAME_OR_FILE")]) -> None:
    """Print a template, followed by those that it extends."""
    from valhalla_audit.templates import loader

    *extended, own = loader.load([loader.named(name)])
    for file in (own, *extended):
        if file is not own:
            say("", f"# ==== {file.origin.name} ====", "")
        say(*file.text.expandtabs(4).rstrip("\n").split("\n"))


def check(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME_OR_FILE", help="By default ./valhalla.toml, or else every built-in one."),
    ] = None,
) -> None:
    """Validate templates, and run each matcher on its own example."""
    from valhalla_audit.pipeline.examples import try_examples
    from valhalla_audit.templates import loader

    own = [loader.PROJECT_FILE] if Path(loader.PROJECT_FILE).is_file() else []
    failed = False
    for name in names or own or loader.built_in_names():
        trials = try_examples(name)
        for trial in trials:
            if trial.fault:
                say(f"{trial.place}: {trial.fault}")
        passed = sum(not trial.fault for trial in trials)
        say(f"{name}: valid, " + (f"{passed} of {len(trials)} examples pass" if trials else "and has no examples"))
        failed |= passed < len(trials)
    raise typer.Exit(int(failed))
