"""Make the stop for a call that cannot be followed: why it has no target in the tree, and what it might run."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from valhalla_audit.index.memo import memoised
from valhalla_audit.link.frames import FrameStop
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.sites import PythonSite
from valhalla_audit.link.python.values import EXHAUSTED, Foreign, Operator, SharedLibrary, Value
from valhalla_audit.model.anchors import Step

MAX_CANDIDATES = 5

_RUNS_TEXT = frozenset({"builtins.eval", "builtins.exec", "builtins.__import__"})
_QUIET_MODULES = ("builtins.", "typing.", "functools.wraps", "functools.partial", "cython.", "libcpp.")
# On a receiver of unknown type these are all but always the methods of strings and containers.
_PLAIN_METHODS = frozenset(
    {"append", "endswith", "extend", "format", "items", "join", "keys", "lower", "lstrip", "rstrip", "setdefault"}
    | {"splitlines", "startswith", "strip", "upper", "values"}
)


class Stops(Part):
    def at(self, site: PythonSite, path: str, callees: Sequence[Value]) -> list[FrameStop]:
        """The stops for callees that have no frame: one for each that has a name, and one for all the rest."""
        named = [_outside(each) for each in callees if isinstance(each, Foreign | SharedLibrary | Operator)]
        if len(site.callees) > 1:
            # A member that one of several receivers lacks says no more than that the receiver is uncertain.
            named = [each for each in named if each.reason != "dynamic"]
        found = [_named(site, path, each) for each in named]
        if len(named) < len(callees):
            found.append(self._unknown(site, path, all(each is EXHAUSTED for each in callees)))
        return [stop for stop in found if stop]

    def among_many(self, site: PythonSite, path: str, codes: Sequence[Code]) -> FrameStop:
        detail = "one of many callees, chosen at run time"
        return FrameStop(site.written or site.token, "ambiguous", path, site.line, detail, _candidates(codes), (), True)

    def overridden(self, site: PythonSite, path: str, cls: Code, overrides: Sequence[Code] = ()) -> FrameStop:
        detail = f"it depends on which subclass of {cls.name} the object is"
        others = _candidates(overrides) or self._methods_named(site.token)
        return FrameStop(site.written or site.token, "dynamic", path, site.line, detail, others)

    def _unknown(self, site: PythonSite, path: str, is_too_deep: bool) -> FrameStop | None:
        name = site.written or site.token
        if not name.endswith(f".{site.token}"):
            stop = FrameStop(
                name, "dynamic", path, site.line, "the callee is only known at run time", through_value=True
            )
        elif site.token in _PLAIN_METHODS and path not in self.world.index.defining(site.token):
            return None
        else:
            detail = "the receiver or its attribute is only known at run time"
            stop = FrameStop(name, "dynamic", path, site.line, detail, self._methods_named(site.token))
        return replace(stop, reason="budget", detail="the callee lies behind too many calls") if is_too_deep else stop

    @memoised("fact", ())
    def _methods_named(self, name: str) -> tuple[Step, ...]:
        found = self.world.imports.defining(name)
        return _candidates(code for code in found if code.parent and code.parent.is_class)


def _candidates(codes: Iterable[Code]) -> tuple[Step, ...]:
    return tuple(Step(code.source.path, code.symbol.line, code.name) for code in islice(codes, MAX_CANDIDATES))


def _outside(callee: Foreign | SharedLibrary | Operator) -> Foreign:
    if isinstance(callee, Foreign):
        return callee
    return Foreign(outside_name(callee), detail="nothing in the tree provides it")


def outside_name(callee: Value) -> str:
    """The name of the stop for a callee with no frame. An operator's has its namespace, by which a mount is joined."""
    if isinstance(callee, Operator) and "::" in callee.key and "{}" not in callee.key:
        return callee.key
    return callee.name if isinstance(callee, Foreign) else callee.spelling()


def _named(site: PythonSite, path: str, callee: Foreign) -> FrameStop | None:
    """The stop for a callee outside the tree; None for a call that is not worth a reader's time."""
    name = callee.name.removeprefix("builtins.")
    if callee.name in _RUNS_TEXT:
        return FrameStop(name, "dynamic", path, site.line, "runs code that is given as text", through_value=True)
    is_quiet = callee.name.startswith(_QUIET_MODULES) and not name.startswith("cython.cimports")
    if (is_quiet and name != "open") or ("()" in name and site.token in _PLAIN_METHODS):
        return None
    return FrameStop(name, callee.reason, path, site.line, callee.detail)
