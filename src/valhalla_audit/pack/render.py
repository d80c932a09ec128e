"""From one audit to the files of its pack. Nothing is written here."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable

from valhalla_audit.pack import views
from valhalla_audit.pack.context import Context
from valhalla_audit.pack.manifest import Files, Terms


def render(context: Context) -> Files:
    """Every derived file, in path order."""
    return dict(sorted((_collect("files", context) | render_runnable(context.terms)).items()))


def render_runnable(terms: Terms) -> Files:
    """The scripts and Docker files, which need no source."""
    return _collect("runnable_files", terms)


def _collect(function: str, argument: Context | Terms) -> Files:
    files: Files = {}
    for module in pkgutil.iter_modules(views.__path__):
        view: Callable[[Context | Terms], Iterable[tuple[str, bytes]]] | None
        view = getattr(importlib.import_module(f"{views.__name__}.{module.name}"), function, None)
        for path, data in view(argument) if view else ():
            if path in files:
                raise AssertionError(f"two views write {path}")
            files[path] = data
    return files
