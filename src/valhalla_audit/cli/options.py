"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Source = Annotated[Path, typer.Option("--source", metavar="DIR", help="The project's folder.")]
Revision = Annotated[str | None, typer.Option("--rev", metavar="REV", help="Read this commit, not the working tree.")]
Templates = Annotated[
    list[str] | None,
    typer.Option("--template", metavar="NAME_OR_FILE", help="Apply a template besides the detected ones."),
]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="MACRO[=V]", help="Take a macro as defined.")]
Undefines = Annotated[list[str] | None, typer.Option("-U", metavar="MACRO", help="Take a macro as not defined.")]
Include = Annotated[
    list[str] | None, typer.Option("--include", metavar="GLOB", help="Bring in files that are left out by default.")
]
Exclude = Annotated[list[str] | None, typer.Option("--exclude", metavar="GLOB", help="Leave files out.")]
Binaries = Annotated[
    list[Path] | None, typer.Option("--binary", metavar="LIB", help="A built library or program to find symbols in.")
]
CompileCommands = Annotated[
    list[str] | None,
    typer.Option("--compile-commands", metavar="FILE", help="A compile_commands.json that says how files are built."),
]
Mounts = Annotated[
    list[Path] | None, typer.Option("--with", metavar="DIR", help="Follow calls into this other source tree too.")
]
