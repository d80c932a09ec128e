"""The `valhalla` command: finds the sub-commands, and turns errors into one sentence and an exit code."""

import importlib
import os
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from valhalla_audit.cli import commands
from valhalla_audit.cli.terminal import say
from valhalla_audit.cli.utf8_mode import ensure_utf8_mode
from valhalla_audit.model.errors import CannotCheckError, ValhallaError

_PIPE_CLOSED = 141  # as for a program that SIGPIPE ends


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"valhalla {version('valhalla-audit')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", is_eager=True, callback=_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def build() -> typer.Typer:
    app = typer.Typer(
        help="Audit Python + C++ code bases without building them.",
        epilog="Start with `valhalla audit PROJECT`, then open valhalla-pack/report.html.",
        context_settings={"help_option_names": ["-h", "--help"]},
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}").register(app)
    return app


def _minding_output(step: Callable[..., Any]) -> Callable[..., Any]:
    """A closed pipe is caught in here, since typer gives it the exit code of a failed check."""

    def run(*arguments: Any, **options: Any) -> Any:
        try:
            try:
                return step(*arguments, **options)
            finally:
                sys.stdout.flush()
        except OSError as error:
            # Python flushes again as it exits, and a second failure would replace the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            if isinstance(error, BrokenPipeError):
                sys.exit(_PIPE_CLOSED)
            raise

    return run


def main() -> None:
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115 - there is none after `>&-`
    ensure_utf8_mode()
    command = typer.main.get_command(build())
    for step in ("make_context", "invoke"):
        setattr(command, step, _minding_output(getattr(command, step)))
    try:
        command(prog_name="valhalla")
    except ValhallaError as error:
        _fail(str(error), error.hint, error.exit_code)
    except (OSError, MemoryError) as error:
        _fail(str(error) or "out of memory", "", CannotCheckError.exit_code)
    except Exception as error:
        if os.environ.get("VALHALLA_TRACEBACK"):
            raise
        hint = "this is a fault in Valhalla; set VALHALLA_TRACEBACK=1 for details to report"
        _fail(f"{type(error).__name__}: {error}", hint, CannotCheckError.exit_code)


def _fail(message: str, hint: str, exit_code: int) -> None:
    say(f"error: {message}", *(f"  {line}" for line in hint.splitlines()), err=True)
    sys.exit(exit_code)
