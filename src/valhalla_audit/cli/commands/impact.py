"""`valhalla impact`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

import typer

from valhalla_audit.cli import options
from valhalla_audit.cli.listings import impact_lines
from valhalla_audit.cli.terminal import say
from valhalla_audit.model.errors import InputError

_SHOWN = 30


def register(app: typer.Typer) -> None:
    app.command("impact")(impact)


def impact(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PATH_OR_NAME", help="A file, a folder, path:line, or a function, macro, constant or field."
        ),
    ] = None,
    base: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Take the lines changed since the merge base with REV as the targets."),
    ] = None,
    source: options.Source = Path(),
    mounts: options.Mounts = None,
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    show_all: Annotated[bool, typer.Option("--all", help=f"List every API, not only the nearest {_SHOWN}.")] = False,
    template: options.Templates = None,
    define: options.Defines = None,
    undefine: options.Undefines = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    compile_commands: options.CompileCommands = None,
    jobs: options.Jobs = None,
) -> None:
    """Say which public APIs a file, a function or a change can affect."""
    import msgspec

    from valhalla_audit.cli.opening import opened
    from valhalla_audit.pipeline.impact import run_impact
    from valhalla_audit.pipeline.project import open_project
    from valhalla_audit.source.base import base_commit, fork_point, repository_of

    if not targets and base is None:
        raise InputError("there is nothing to ask about", "give a file or a name, or --base REV for a change")
    commit = None
    if base is not None:
        repository = repository_of(source)
        commit = fork_point(repository, base_commit(repository, base))
    settings = {"templates": template, "defines": define, "undefines": undefine, "include": include, "exclude": exclude}
    with (
        opened(source, None, False, mounts or (), compile_commands=compile_commands, **settings) as project,
        ExitStack() as closing,
    ):
        before = closing.enter_context(open_project(source, rev=commit, plan=project.plan)) if commit else None
        if before:
            before.may_be_empty = True
        found = run_impact(project, targets or (), before)
    if output_format == "json":
        sys.stdout.buffer.write(msgspec.json.encode(found) + b"\n")
    else:
        say(*impact_lines(found, len(found.apis) if show_all else _SHOWN))
