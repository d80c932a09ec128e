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
        typer.Option(metavar="REV", help="The commit whose policy applies. On a merge commit, its first parent."),
    ] = None,
    staged: Annotated[bool, typer.Option("--staged", help="Judge what is staged, by default against HEAD.")] = False,
    update: Annotated[bool, typer.Option("--update", help="Rewrite the register of bindings first.")] = False,
    output_format: Annotated[Literal["text", "json", "sarif", "github", "markdown"], typer.Option("--format")] = "text",
    jobs: options.Jobs = None,
) -> None:
    """Hold a pull request to what held at its base.

    Fails when the working tree breaks a binding, a required chain or a rule.
    """
    from valhalla_audit.cli.opening import progress_bar
    from valhalla_audit.gate.decision import decide
    from valhalla_audit.gate.formats import FORMATS

    with progress_bar() as progress:
        decision = decide(source, base, update=update, staged=staged, progress=progress)
    say(*FORMATS[output_format](decision), ci_commands=output_format == "github")
    raise typer.Exit(0 if decision.passed else 1)
