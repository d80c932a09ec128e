"""From one audit to the files of its pack. Nothing is written here."""

import importlib
import pkgutil
from collections.abc import Callable, Iterable
from functools import partial

from valhalla_audit.pack import views
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.manifest import Files, Terms

_SLOWEST = "report"

_Drawn = list[tuple[str, bytes]]


def render(context: ViewContext) -> Files:
    """Every derived file, in path order."""
    return joined(part() for part in parts(context))


def render_runnable(terms: Terms) -> Files:
    """The scripts and Docker files, which need no source."""
    return joined([_draw(_views(), "runnable_files", terms)])


def parts(context: ViewContext) -> list[Callable[[], _Drawn]]:
    """The work of `render` in parts that can run side by side, the longest first."""
    _ = context.anchors  # most views quote them, so they are pinned once, before the parts are shared out
    others = [name for name in _views() if name != _SLOWEST]
    return [
        partial(_draw, [_SLOWEST], "files", context),
        lambda: _draw(others, "files", context) + _draw(_views(), "runnable_files", context.terms),
    ]


def joined(drawn: Iterable[_Drawn]) -> Files:
    files: Files = {}
    for path, data in sorted(file for part in drawn for file in part):
        if path in files:
            raise AssertionError(f"two views write {path}")
        files[path] = data
    return files


def _views() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(views.__path__)]


def _draw(names: Iterable[str], function: str, argument: ViewContext | Terms) -> _Drawn:
    modules = (importlib.import_module(f"{views.__name__}.{name}") for name in names)
    return [file for module in modules if hasattr(module, function) for file in getattr(module, function)(argument)]
