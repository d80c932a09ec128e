"""The `valhalla` command: finds the sub-commands, and turns errors into one sentence and an exit code."""

import importlib
import pkgutil
import sys

import typer

from valhalla_audit.cli import commands
from valhalla_audit.model.errors import ValhallaError


def build() -> typer.Typer:
    app = typer.Typer(
        help="Audit Python + C++ code bases without building them.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def main() -> None:
    try:
        build()(prog_name="valhalla")
    except ValhallaError as error:
        print(f"error: {error}", *(f"  {line}" for line in error.hint.splitlines()), sep="\n", file=sys.stderr)
        sys.exit(error.exit_code)
