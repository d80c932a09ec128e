"""Why a call has no target in the tree, and what it might be."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import islice

from valhalla_audit.link.frames import Halt
from valhalla_audit.link.python.code import Code
from valhalla_audit.link.python.memo import memoised
from valhalla_audit.link.python.part import Part
from valhalla_audit.link.python.sites import Site
from valhalla_audit.link.python.values import EXHAUSTED, Foreign, Value
from valhalla_audit.model.anchors import Step

MAX_CANDIDATES = 5

_RUNS_TEXT = frozenset({"builtins.eval", "builtins.exec", "builtins.__import__"})
_QUIET_MODULES = ("builtins.", "typing.", "functools.wraps", "functools.partial")
# On a receiver of unknown type these are all but always the methods of strings and containers.
_PLAIN_METHODS = frozenset(
    {"append", "endswith", "extend", "format", "items", "join", "keys", "lower", "lstrip", "rstrip", "setdefault"}
    | {"splitlines", "startswith", "strip", "upper", "values"}
)


class Stops(Part):
    def at(self, site: Site, path: str, callee: Value) -> Halt | None:
        """The stop for a callee that is not code of the tree; None for one that is not worth a reader's time."""
        name = site.written or site.token
        if isinstance(callee, Foreign):
            if callee.name in _RUNS_TEXT:
                return Halt(name, "dynamic", path, site.line, "runs code that is given as text")
            if callee.name == "builtins.open":
                return Halt("open", "external", path, site.line)
            if callee.name.startswith(_QUIET_MODULES) or ("()" in callee.name and site.token in _PLAIN_METHODS):
                return None
            return Halt(callee.name, callee.reason, path, site.line, callee.detail)
        if callee is EXHAUSTED:
            return Halt(name, "budget", path, site.line, "the callee lies past the limits of evaluation")
        if not name.endswith(f".{site.token}"):
            return Halt(name, "dynamic", path, site.line, "the callee is only known at run time")
        if site.token in _PLAIN_METHODS:
            return None
        detail = "the receiver or its attribute is only known at run time"
        return Halt(name, "dynamic", path, site.line, detail, self.methods_named(site.token))

    @memoised("fact", ())
    def methods_named(self, name: str) -> tuple[Step, ...]:
        found = self.world.imports.defining(name, MAX_CANDIDATES)
        return candidates(code for code in found if code.parent and code.parent.is_class)


def candidates(codes: Iterable[Code]) -> tuple[Step, ...]:
    return tuple(Step(code.source.path, code.symbol.line, code.name) for code in islice(codes, MAX_CANDIDATES))
