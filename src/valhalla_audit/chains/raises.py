"""Follow each C++ `throw` up a chain to the handler that stops it, or that turns it into a Python exception."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from valhalla_audit.link.frames import Catch, FrameEdge, Thrown
from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Raise, Symbol

Outcome = tuple[str, Step | None]  # the Python exception, empty when there is none or it is not known; and why
_Kind = tuple[tuple[str, ...], bool]

_UNKNOWN: Outcome = ("", None)
_SWALLOWED: Outcome = ("-", None)


class Propagation:
    """Works out what each `throw` in a chain becomes in Python. `ids` holds the chain's symbols, the entry first."""

    def __init__(self, edges: Mapping[tuple[Symbol, Symbol], Sequence[FrameEdge]], ids: Mapping[Symbol, str]) -> None:
        self._ids = ids
        self._leaving: dict[str, list[tuple[str, tuple[Catch, ...]]]] = defaultdict(list)  # targets, and handlers
        for (source, target), between in edges.items():
            if source in ids and target in ids:
                self._leaving[ids[source]] += dict.fromkeys((ids[target], edge.catches) for edge in between)
        self._in_python = {node for symbol, node in ids.items() if symbol.role == "python"}
        self._handlers = list({catches: None for each in self._leaving.values() for _, catches in each if catches})
        self._outcomes: dict[tuple[tuple[Outcome, ...] | None, ...], dict[str, dict[str, Step | None]]] = {}

    def raises(self, throws: Mapping[Symbol, Iterable[Thrown]]) -> list[Raise]:
        """A throw that is caught and dealt with on every path is left out."""
        found, escaping = [], cache(self._escaping)
        for symbol, node in self._ids.items():
            for thrown in throws.get(symbol, ()):
                kind = ((thrown.type, *thrown.bases), thrown.foreign or not thrown.type)
                handled = _handled(kind, thrown.catches)
                outcomes = list(escaping(kind).get(node, {}).items()) if handled is None else handled
                if outcomes := [each for each in outcomes if each != _SWALLOWED]:
                    python = " or ".join(dict.fromkeys(name for name, _ in outcomes if name))
                    via = tuple(dict.fromkeys(step for _, step in outcomes if step))[:3]
                    place = {"path": thrown.path, "condition": thrown.condition}
                    found.append(
                        Raise(source=node, thrown=thrown.type, python=python, line=thrown.line, via=via, **place)
                    )
        return list(dict.fromkeys(found))

    def _escaping(self, kind: _Kind) -> dict[str, dict[str, Step | None]]:
        """For each node, what becomes of such an exception when it leaves that node.

        Kinds that every handler treats alike share one answer.
        """
        handled = {catches: _handled(kind, catches) for catches in self._handlers}
        treatment = tuple(None if each is None else tuple(each) for each in handled.values())
        if treatment not in self._outcomes:
            outcomes = self._outcomes[treatment] = defaultdict(dict)
            root = next(iter(self._ids.values()))
            pending: list[tuple[str, Outcome]] = [(root, _UNKNOWN)]
            outcomes[root][""] = None
            for source, outcome in pending:
                passed = [_UNKNOWN if source in self._in_python else outcome]
                for target, catches in self._leaving[source]:
                    own = handled[catches] if catches else None
                    for python, step in passed if own is None else own:
                        if python not in outcomes[target]:
                            outcomes[target][python] = step
                            pending.append((target, (python, step)))
        return self._outcomes[treatment]


def _handled(kind: _Kind, catches: Sequence[Catch]) -> list[Outcome] | None:
    """What some handlers make of an exception; None when it gets past them all."""
    ancestors, is_foreign = kind
    for catch in catches:
        if is_foreign and catch.type in ("", "std::exception") and catch.raises and catch.type not in ancestors[1:]:
            return [_UNKNOWN]  # one of the handlers before this one may have fitted a base that is not known
        if not catch.type or catch.type in ancestors:
            if catch.raises:
                return [(catch.python, catch.step)]
            if not catch.passes:
                return [_SWALLOWED]
    return None
