"""`valhalla doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("doctor")(doctor)


def doctor(
    pack: Annotated[Path | None, typer.Argument(metavar="PACK", help="Compare the rest with this pack.")] = None,
    source: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: the current checkout, if any.")] = None,
    binary: Annotated[list[Path] | None, typer.Option(metavar="LIB", help="A built library to examine.")] = None,
) -> None:
    """Check this machine, a checkout or a build for problems.

    Explains broken evidence: missing programs, a shallow clone, missing symbols, a build of other source.
    """
    from valhalla_audit.locate.binary import Binary
    from valhalla_audit.replay.doctor import examine_build, examine_machine, examine_source
    from valhalla_audit.replay.evidence import PackOnDisk
    from valhalla_audit.source.git import is_in_repository

    opened = PackOnDisk(pack) if pack else None
    binaries = [Binary(path) for path in binary or ()]
    diagnoses = list(examine_machine())
    if source or is_in_repository(Path.cwd()):
        diagnoses += examine_source(source or Path(), opened)
    if binaries:
        diagnoses += examine_build(binaries, opened.evidence if opened else None)
    width = max(len(diagnosis.subject) for diagnosis in diagnoses)
    for state, subject, finding, advice in diagnoses:
        say(f"{state:<8} {subject:<{width}}  {finding}", *(f"{'':<{width + 12}} {line}" for line in advice if line))
    if bool(pack) != bool(binaries):
        say("give both a pack and --binary to compare its chains with a build", err=True)
