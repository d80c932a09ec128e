"""`valhalla replay`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from valhalla_audit.cli.terminal import say
from valhalla_audit.model.errors import InputError


def register(app: typer.Typer) -> None:
    app.command("replay")(replay)


def replay(
    pack: Annotated[Path, typer.Argument(metavar="PACK", help="A folder, .zip or .tar.gz.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- COMMAND", help="What to run. With --memory, valgrind's XML files will do."),
    ] = None,
    memory: Annotated[bool, typer.Option("--memory", help="Look for leaks with valgrind, instead of gdb.")] = False,
    sign: Annotated[Path | None, typer.Option(metavar="KEY", help="Sign the observations with this SSH key.")] = None,
) -> None:
    """Compare a pack with a real run, under gdb or valgrind."""
    from valhalla_audit.pack.observations import add_observations
    from valhalla_audit.replay import run

    if sign and not sign.is_file():
        raise InputError(f"there is no key at {sign}")
    outcome = run.replay(pack, command or [], memory=memory, progress=partial(say, err=True))
    say(*outcome.observation.summary.split("\n"))
    notices = add_observations(pack, [outcome.observation], sign)
    say(*notices, f"recorded in observations/ of {pack}", err=True)
    raise typer.Exit(outcome.exit_code)
