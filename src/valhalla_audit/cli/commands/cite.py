"""`valhalla cite`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from valhalla_audit.cli import options
from valhalla_audit.cli.json_output import say_json
from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("cite")(cite)


def cite(
    documents: Annotated[list[Path], typer.Argument(metavar="DOCUMENT", help="Markdown or plain text.")],
    source: options.Source = Path(),
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
) -> None:
    """Check the files, lines, names and calls that documents cite.

    Fails if any is absent or has moved. An unknown one may not be meant as a citation, and does not fail.
    """
    from valhalla_audit.cite.checker import check, read_document
    from valhalla_audit.cite.text import describe
    from valhalla_audit.cli.opening import opened

    read = [read_document(path) for path in dict.fromkeys(documents)]
    with opened(source, None) as project:
        checked = check(read, project)
    if output_format == "json":
        say_json(checked)
    else:
        say(*describe(checked))
    raise typer.Exit(1 if any(each.verdict in ("absent", "moved") for each in checked) else 0)
