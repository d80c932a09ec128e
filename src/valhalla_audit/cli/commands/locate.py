"""`valhalla locate`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from valhalla_audit.cli import options
from valhalla_audit.cli.listings import hit_lines
from valhalla_audit.cli.terminal import say

_SHOWN = 50


def register(app: typer.Typer) -> None:
    app.command("locate")(locate)


def locate(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A name, the end of one, a pattern with *, or path:line.")
    ],
    source: options.Source = Path(),
    binary: options.Binaries = None,
    output_format: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    rev: options.Revision = None,
    mounts: options.Mounts = None,
    template: options.Templates = None,
    define: options.Defines = None,
    undefine: options.Undefines = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
) -> None:
    """Find where a name is defined, bound and registered.

    Also says who last changed it and, with --binary, its address in a build.
    """
    import msgspec

    from valhalla_audit.cli.opening import opened
    from valhalla_audit.locate.binary import Binary, presence
    from valhalla_audit.pipeline import locating

    binaries = [Binary(path) for path in binary or ()]
    settings = {"templates": template, "defines": define, "undefines": undefine, "include": include, "exclude": exclude}
    with opened(source, rev, False, mounts or (), **settings) as project:
        hits = locating.locate(project, name, binaries)
    if output_format == "json":
        rows = msgspec.to_builtins(hits)
        for symbol in (symbol for row in rows for symbol in row["symbols"]):
            symbol["address"] = hex(symbol["address"])
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(rows)) + b"\n")
        return
    for hit in hits[:_SHOWN]:
        say(*hit_lines(hit))
        if binaries and not hit.symbols and hit.kind in ("function", "binding"):
            is_absent = presence([], binaries) == "absent" and hit.target != "<lambda>"
            say("    not in this build" if is_absent else "    no symbol: it may be hidden, inlined or stripped")
    if len(hits) > _SHOWN:
        say(f"and {len(hits) - _SHOWN:,} more: give more of the name, or use --format json for all", err=True)
