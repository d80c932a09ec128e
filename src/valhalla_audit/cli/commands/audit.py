"""`valhalla audit`."""

from pathlib import Path
from typing import Annotated

import typer

from valhalla_audit.cli import options
from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("audit")(audit)


def audit(
    source: Annotated[Path, typer.Argument(metavar="SOURCE", help="A checkout, or any folder.")] = Path(),
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="PACK", help="A folder, .zip or .tar.gz to write.")
    ] = Path("valhalla-pack"),
    entry: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Store this name's whole chain. With no entries, 50 public APIs are chosen."),
    ] = None,
    template: options.Templates = None,
    rev: options.Revision = None,
    mounts: options.Mounts = None,
    define: options.Defines = None,
    undefine: options.Undefines = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    compile_commands: options.CompileCommands = None,
    quick: Annotated[
        bool,
        typer.Option("--quick", help="Save time: trace only the entries, and not every public API."),
    ] = False,
    binary: options.Binaries = None,
    profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Lay a profiler's times over the chains.")
    ] = None,
    embed_sources: Annotated[
        bool, typer.Option("--embed-sources", help="Ship the cited files, whole, so the pack can be checked offline.")
    ] = False,
    sign: Annotated[Path | None, typer.Option(metavar="KEY", help="Sign the manifest with this SSH key.")] = None,
    jobs: options.Jobs = None,
) -> None:
    """Audit a project, and write an evidence pack.

    The pack holds report.html and the evidence behind it, which a stranger can re-check with `valhalla verify`.
    Nothing is built or run. Exits 0 also when there are findings.
    """
    from valhalla_audit.cli.opening import opened
    from valhalla_audit.cli.summary import summary
    from valhalla_audit.pipeline.delivery import Delivery

    delivery = Delivery(source, output, binary or (), profile, embed_sources, sign)
    settings = {"templates": template, "defines": define, "undefines": undefine, "include": include, "exclude": exclude}
    with opened(
        source, rev, quick, mounts or (), entries=entry, compile_commands=compile_commands, **settings
    ) as project:
        result, notices = delivery.run(project)
    say(*(f"note: {notice}" for notice in notices), err=True)
    say(*summary(result, project.plan, source, output, list(project.folders.values())))
