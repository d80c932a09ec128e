"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

import typer

from valhalla_audit.index.capacity import JOBS_VARIABLE, MAX_JOBS, worker_count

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


def _set_jobs(count: int | None) -> None:
    """Through the environment, which also reaches the audit that `verify` runs again."""
    if count:
        os.environ[JOBS_VARIABLE] = str(count)
    worker_count()  # a bad value in the environment is an error now, and not in the middle of the work


Jobs = Annotated[
    int | None,
    typer.Option(
        "-j",
        "--jobs",
        metavar="N",
        min=1,
        max=MAX_JOBS,
        callback=_set_jobs,
        help="Worker processes. By default, as many as the cores and the memory allow.",
    ),
]
