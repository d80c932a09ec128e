"""Why a call has no target in the tree, and what it might be."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from msgspec.structs import replace

from valhalla_audit.index.memo import memoised
from valhalla_audit.link.frames import Halt
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.interpreter.part import Part
from valhalla_audit.link.python.sites import Site
from valhalla_audit.link.python.values import EXHAUSTED, Foreign, Library, Operator, Value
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
    def at(self, site: Site, path: str, callees: Sequence[Value]) -> list[Halt]:
        """The stops for callees that have no frame: one for each that has a name, and one for all the rest."""
        named = [_outside(each) for each in callees if isinstance(each, Foreign | Library | Operator)]
        if len(site.callees) > 1:
            # A member that one of several receivers lacks says no more than that the receiver is uncertain.
            named = [each for each in named if each.reason != "dynamic"]
        found = [_named(site, path, each) for each in named]
        if len(named) < len(callees):
            found.append(self._unknown(site, path, all(each is EXHAUSTED for each in callees)))
        return [halt for halt in found if halt]

    def among_many(self, site: Site, path: str, codes: Sequence[Code]) -> Halt:
        detail = "one of many callees, chosen at run time"
        return Halt(site.written or site.token, "ambiguous", path, site.line, detail, _candidates(codes), (), True)

    def overridden(self, site: Site, path: str, cls: Code, overrides: Sequence[Code] = ()) -> Halt:
        detail = f"it depends on which subclass of {cls.name} the object is"
        others = _candidates(overrides) or self._methods_named(site.token)
        return Halt(site.written or site.token, "dynamic", path, site.line, detail, others)

    def _unknown(self, site: Site, path: str, is_too_deep: bool) -> Halt | None:
        name = site.written or site.token
        if not name.endswith(f".{site.token}"):
            halt = Halt(name, "dynamic", path, site.line, "the callee is only known at run time", through_value=True)
        elif site.token in _PLAIN_METHODS and path not in self.world.index.defining(site.token):
            return None
        else:
            detail = "the receiver or its attribute is only known at run time"
            halt = Halt(name, "dynamic", path, site.line, detail, self._methods_named(site.token))
        return replace(halt, reason="budget", detail="the callee lies behind too many calls") if is_too_deep else halt

    @memoised("fact", ())
    def _methods_named(self, name: str) -> tuple[Step, ...]:
        found = self.world.imports.defining(name)
        return _candidates(code for code in found if code.parent and code.parent.is_class)


def _candidates(codes: Iterable[Code]) -> tuple[Step, ...]:
    return tuple(Step(code.source.path, code.symbol.line, code.name) for code in islice(codes, MAX_CANDIDATES))


def _outside(callee: Foreign | Library | Operator) -> Foreign:
    return (
        callee if isinstance(callee, Foreign) else Foreign(callee.spelling(), detail="nothing in the tree provides it")
    )


def _named(site: Site, path: str, callee: Foreign) -> Halt | None:
    """None for a call that is not worth a reader's time."""
    name = callee.name.removeprefix("builtins.")
    if callee.name in _RUNS_TEXT:
        return Halt(name, "dynamic", path, site.line, "runs code that is given as text", through_value=True)
    is_quiet = callee.name.startswith(_QUIET_MODULES) and not name.startswith("cython.cimports")
    if (is_quiet and name != "open") or ("()" in name and site.token in _PLAIN_METHODS):
        return None
    return Halt(name, callee.reason, path, site.line, callee.detail)
