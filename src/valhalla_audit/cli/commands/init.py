"""`valhalla init`."""

from pathlib import Path
from typing import Annotated

import typer

from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("init")(init)


def init(source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A checkout, or any folder.")] = Path()) -> None:
    """Write a commented valhalla.toml, from what the source shows."""
    from valhalla_audit.cli.opening import opened
    from valhalla_audit.pipeline.starter import refuse_to_replace, write_starter

    file = refuse_to_replace(source)
    with opened(source) as project:
        notes = write_starter(project, file)
    say(f"wrote {file}", *(f"  it {note}" for note in notes))
    say("next: edit it, then run `valhalla template check` and `valhalla audit` in that folder")
