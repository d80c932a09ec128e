"""`valhalla mcp`."""

from importlib.util import find_spec
from pathlib import Path

import typer

from valhalla_audit.cli import options
from valhalla_audit.model.errors import CannotCheckError


def register(app: typer.Typer) -> None:
    app.command("mcp")(mcp)


def mcp(
    source: options.Source = Path(),
    mounts: options.Mounts = None,
    template: options.Templates = None,
    define: options.Defines = None,
    undefine: options.Undefines = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    jobs: options.Jobs = None,
) -> None:
    """Serve a checkout to a coding agent.

    Speaks the Model Context Protocol on standard input and output, with trace, impact, locate, findings and cite.
    """
    if not find_spec("mcp"):
        hint = "install Valhalla with its extra; in its clone, that is: pip install '.[mcp]'"
        raise CannotCheckError("valhalla mcp needs the package mcp", hint)
    from valhalla_audit.cli.mcp.questions import Opening
    from valhalla_audit.cli.mcp.server import serve
    from valhalla_audit.cli.opening import request_of
    from valhalla_audit.pipeline.project import open_project

    request = request_of(templates=template, defines=define, undefines=undefine, include=include, exclude=exclude)
    with open_project(source, request, mounts=mounts or ()):  # a mistake in the options is told now
        opening = Opening(str(source), list(map(str, mounts or ())), request)
    serve(opening)
