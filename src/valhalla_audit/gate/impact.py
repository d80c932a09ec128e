"""The public Python APIs that can reach the native code that changed."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from valhalla_audit.gate.changes import Changes
from valhalla_audit.gate.outcome import Impact, Reach
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.condition import conjoin

_NATIVE_READS = 800
_NAMESAKES = 4
# Reading a Python function means resolving what it uses, which costs more the larger the package is.
_PYTHON_READS_TIMES_FILES = 150_000
_FEWEST_PYTHON_READS = 50


def measure_impact(changes: Changes, linker: Linker) -> Impact:
    changed = list(dict.fromkeys(_changed(changes, linker)))
    search = _CallerSearch(linker, changed)
    reaching: dict[Symbol, set[str]] = defaultdict(set)
    for start in changed:
        pending, seen = [start], {start}
        for symbol in pending:
            reaching[symbol].add(start.name)
            pending += search.callers[symbol] - seen
            seen |= search.callers[symbol]
    apis: dict[str, Reach] = {}
    for symbol in search.found:
        if name := _public_name(symbol, linker):
            others = apis[name].changed if name in apis else ()
            apis[name] = Reach(name, symbol.path, symbol.line, tuple(sorted(reaching[symbol].union(others))))
    bindings = sorted({symbol.name for symbol in search.found if symbol.role == "glue"})
    return Impact(len(changed), bindings, list(apis.values()), search.truncated)


class _CallerSearch:
    """Nearest callers first. Functions take turns, so that one with hundreds of callers cannot use up the budget."""

    def __init__(self, linker: Linker, starts: list[Symbol]) -> None:
        self.found: dict[Symbol, str] = {}  # each with the condition of the way to it
        self.callers: dict[Symbol, set[Symbol]] = defaultdict(set)
        self.truncated = False
        self._linker = linker
        modules = sum(file.language == "python" for file in linker.index.snapshot.files.values())
        python_reads = max(_FEWEST_PYTHON_READS, _PYTHON_READS_TIMES_FILES // (modules + 1))
        self._reads = {False: _NATIVE_READS, True: python_reads}
        self._order = count()
        self._queue: list[tuple[bool, int, int, Symbol, Iterator[Frame]]] = []
        for start in starts:
            self._add(start, start.condition, 0)
        while self._queue:
            in_python, cost, order, target, candidates = heapq.heappop(self._queue)
            self._reads[in_python] -= 1
            if self._reads[in_python] < 0:
                self.truncated = True
            elif candidate := next(candidates, None):
                self._read(candidate, target, cost)
                heapq.heappush(self._queue, (candidate.symbol.role == "python", cost + 1, order, target, candidates))

    def _add(self, symbol: Symbol, condition: str, cost: int) -> None:
        self.found[symbol] = condition
        in_python = symbol.role in ("python", "glue")
        heapq.heappush(self._queue, (in_python, cost, next(self._order), symbol, self._candidates(symbol)))

    def _candidates(self, symbol: Symbol) -> Iterator[Frame]:
        if symbol.role == "glue" and not (name := symbol.name.rpartition(".")[2]).startswith("__"):
            yield from self._linker.python.entries(name)[:_NAMESAKES]  # a wrapper usually bears its binding's name
        yield from self._linker.callers(symbol)

    def _read(self, candidate: Frame, target: Symbol, cost: int) -> None:
        source, allows = candidate.symbol, self._linker.cpp.catalogue.configuration.allows
        for hop in candidate.expand().hops:
            if hop.target.symbol == target:
                condition = conjoin(self.found[target], hop.condition, source.condition)
                if allows(condition):
                    self.callers[target].add(source)
                    if source not in self.found:
                        self._add(source, condition, 0 if source.role == "glue" else cost + 2)


def _changed(changes: Changes, linker: Linker) -> Iterator[Symbol]:
    native = [path for path in changes.touched if linker.index.snapshot.files[path].language == "cpp"]
    for path in native:
        for function in linker.cpp.catalogue.definitions(path):
            if changes.covers(path, function.line, function.end_line):
                yield linker.cpp.frame(function).symbol
    for entry in linker.natives.table.entries if native else ():
        if entry.row.binding_path in changes.touched:
            symbol = linker.natives.frame(entry).symbol
            if changes.covers(symbol.path, symbol.line, symbol.end_line):
                yield symbol


def _public_name(symbol: Symbol, linker: Linker) -> str:
    """The shortest name with no private part that Python can use for a symbol; empty when it has none."""
    if symbol.role not in ("python", "glue"):
        return ""
    parts = symbol.name.split(".")
    # A package may lift a function, or a class with its method, out of the module that defines it.
    lifted = [
        parts[:depth] + parts[-own:] for depth in range(1, len(parts)) for own in (1, 2) if depth + own <= len(parts)
    ]
    for name in (".".join(each) for each in lifted if all(map(_is_public, each))):
        if any(frame.symbol == symbol for frame in linker.python.entries(name)):
            return name
    return symbol.name if symbol.role == "glue" and all(map(_is_public, parts)) else ""


def _is_public(name: str) -> bool:
    return name.isidentifier() and (not name.startswith("_") or (name.startswith("__") and name.endswith("__")))
