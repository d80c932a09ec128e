"""`valhalla trace`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from valhalla_audit.cli import options
from valhalla_audit.cli.terminal import say


def register(app: typer.Typer) -> None:
    app.command("trace")(trace)


def trace(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A Python or C++ name, the end of one, or path:line.")],
    source: options.Source = Path(),
    to: Annotated[str | None, typer.Option(metavar="NAME", help="Show only the paths to this name.")] = None,
    callers: Annotated[bool, typer.Option("--callers", help="Show what reaches NAME.")] = False,
    backward: Annotated[bool, typer.Option("--backward", help="Follow each operator's gradient.")] = False,
    backend: Annotated[str, typer.Option(metavar="B", help="Keep one back end's kernels.", show_default=False)] = "",
    output_format: Annotated[Literal["tree", "json", "dot"], typer.Option("--format")] = "tree",
    show_all: Annotated[bool, typer.Option("--all", help="Fold nothing away in the tree or the drawing.")] = False,
    max_nodes: Annotated[int, typer.Option(metavar="N", min=1, help="How many nodes to look for.")] = 1000,
    rev: options.Revision = None,
    mounts: options.Mounts = None,
    template: options.Templates = None,
    define: options.Defines = None,
    undefine: options.Undefines = None,
    include: options.Include = None,
    exclude: options.Exclude = None,
    compile_commands: options.CompileCommands = None,
    jobs: options.Jobs = None,
) -> None:
    """Follow the calls from a name, from Python down to the kernels."""
    import msgspec

    from valhalla_audit.chains.fold import fold, unfolded
    from valhalla_audit.cli.opening import opened
    from valhalla_audit.pipeline.trace import run_trace

    settings = {"templates": template, "defines": define, "undefines": undefine, "include": include, "exclude": exclude}
    with opened(source, rev, False, mounts or (), compile_commands=compile_commands, **settings) as project:
        found = run_trace(project, name, to=to, callers=callers, backward=backward, backend=backend, limit=max_nodes)
    chain = found.chain
    if output_format == "json":
        sys.stdout.buffer.write(msgspec.json.encode(chain) + b"\n")
    else:
        utilities = [name for each in (project, *project.mounts.values()) for name in each.plan.settings.fold]
        story = unfolded(chain) if show_all else fold(chain, utilities, keep=found.ends)
        if output_format == "dot":
            from valhalla_audit.pack.chain_drawing import draw_chains
            from valhalla_audit.pack.drawing import to_dot

            sys.stdout.buffer.write(to_dot(draw_chains([story])).encode())
        elif to is None or found.ends:
            from valhalla_audit.cli.tree import print_tree

            print_tree(story)
    if to is not None and not found.ends:
        doubt = (
            "within the budget; raise --max-nodes to look further" if chain.truncated else "among the resolved calls"
        )
        say(f"no path from {name} to {to} {doubt}", err=True)
        raise typer.Exit(1)
