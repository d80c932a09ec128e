"""`valhalla diff`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from valhalla_audit.cli.json_output import say_json
from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("diff")(diff)


def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD_PACK", help="A folder, .zip or .tar.gz.")],
    new: Annotated[Path, typer.Argument(metavar="NEW_PACK", help="A later pack of the same project.")],
    output_format: Annotated[Literal["text", "json", "markdown"], typer.Option("--format")] = "text",
) -> None:
    """Say what changed between two packs.

    Needs no source. Exits 1 when the evidence differs in more than line numbers and commits.
    """
    from valhalla_audit.diff.comparing import compare
    from valhalla_audit.diff.formats import as_markdown, as_text

    difference = compare(old, new)
    if output_format == "json":
        say_json(difference)
    else:
        say(*(as_text if output_format == "text" else as_markdown)(difference))
    raise typer.Exit(int(difference.differs))
