"""`valhalla verify`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from valhalla_audit.cli import options
from valhalla_audit.cli.json_output import say_json
from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("verify")(verify)


def verify(
    pack: Annotated[Path, typer.Argument(metavar="PACK", help="A folder, .zip or .tar.gz.")],
    source: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Your copy of the source. With it, every level must run.")
    ] = None,
    mounts: Annotated[
        list[Path] | None, typer.Option("--with", metavar="DIR", help="Your copy of a tree that the pack mounts.")
    ] = None,
    accept_plan: Annotated[
        bool, typer.Option("--accept-plan", help="Agree to the pack's exclusions, waivers, macros and templates.")
    ] = False,
    drift: Annotated[
        bool, typer.Option("--drift", help="Say what became of each cited line and chain in newer source.")
    ] = False,
    allowed_signers: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Require a signature by one of these SSH keys.")
    ] = None,
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    jobs: options.Jobs = None,
) -> None:
    """Re-check a pack that you were given.

    Checks that its files are intact, and that the lines it quotes show the calls it claims. With --source, also that
    the source has those lines, and that a fresh audit gives the same pack.
    """
    from valhalla_audit import verifier
    from valhalla_audit.verifier.text import describe

    if drift and source is None:
        source = Path()
    outcome = verifier.verify(
        pack, source, accept_plan=accept_plan, drift=drift, allowed_signers=allowed_signers, mounts=mounts or ()
    )
    if output_format == "json":
        say_json(outcome)
    else:
        say(*describe(outcome))
    raise typer.Exit(outcome.exit_code)
