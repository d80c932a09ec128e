"""`valhalla gate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from valhalla_audit.cli import options
from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("gate")(gate)


def gate(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A git checkout, or a folder in one.")] = Path(),
    base: Annotated[
        str | None,
        typer.Option(metavar="REV", help="What to compare with, such as origin/main. Optional on a merge commit."),
    ] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Judge what is staged, by default against HEAD.")] = False,
    update: Annotated[
        bool, typer.Option("--update", help="First write the CSV file that lists every binding.")
    ] = False,
    output_format: Annotated[Literal["text", "json", "sarif", "github", "markdown"], typer.Option("--format")] = "text",
    jobs: options.Jobs = None,
) -> None:
    """Fail a pull request that breaks something.

    Exits 1 when the working tree adds a confident finding, or breaks a binding or a required chain. Findings that the
    base already has do not count, and the settings are those of the base.
    """
    from valhalla_audit.cli.opening import progress_bar
    from valhalla_audit.gate.decision import decide
    from valhalla_audit.gate.formats import FORMATS

    with progress_bar() as progress:
        decision = decide(source, base, update=update, staged=staged, progress=progress)
    say(*FORMATS[output_format](decision), ci_commands=output_format == "github")
    raise typer.Exit(0 if decision.passed else 1)
