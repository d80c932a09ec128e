"""Choose what an audit traces."""

from collections import defaultdict
from collections.abc import Mapping

from valhalla_audit.link.frames import Frame, gathered
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol

DEFAULT_ENTRIES = 50
MAX_CONTEXTS = 2  # of one function, unless an entry calls it directly
MAX_FRAMES = 4_000  # Python frames read to learn which public callables reach native code
COUNTING_FRAMES = 200  # read after enough are found, only to count the rest


def choose_entries(linker: Linker) -> tuple[list[tuple[str, Frame]], int]:
    """The plan's entries or, failing those, public callables that reach native code; and how many more of those."""
    plan = linker.plan
    names = [name for name in plan.settings.entries if name not in plan.optional_entries or linker.frames(name)]
    if names:
        return [(name, linker.entry(name)) for name in names], 0
    if not any(file.language == "cpp" for file in linker.index.snapshot.files.values()):
        return [], 0
    found = _reaching_native_code(linker) or _bound_functions(linker)
    return found[:DEFAULT_ENTRIES], max(len(found) - DEFAULT_ENTRIES, 0)


def _reaching_native_code(linker: Linker) -> list[tuple[str, Frame]]:
    """Those that do some work come before those that hold data."""
    reach, kinds = _Reach(), {row.python_name: row.kind for row in linker.natives.rows()}
    working: list[tuple[str, Frame]] = []
    holding: list[tuple[str, Frame]] = []
    limit = MAX_FRAMES
    for name, entry in linker.python.public_callables():
        if len(working) >= DEFAULT_ENTRIES:
            limit = min(limit, reach.frames + COUNTING_FRAMES)
        if reach.frames >= limit:
            break
        if reach.is_native_under(entry):
            is_working = len(working) >= DEFAULT_ENTRIES or not _holds_data(linker, entry, kinds)
            (working if is_working else holding).append((name, entry))
    return working + holding


def _holds_data(linker: Linker, entry: Frame, kinds: Mapping[str, str]) -> bool:
    """A property, an enumeration, or a bound class whose construction runs nothing, as an exception's does not."""
    if entry.symbol.role == "python":
        return linker.python.is_property(entry)
    kind = kinds.get(entry.symbol.name)
    if kind == "class":
        return not any(hop.target.expand().hops for hop in entry.expand().hops)
    return kind in ("property", "enum", "constant")


class _Reach:
    """Searches only as far as the nearest native code, and reads each function in only a few contexts."""

    def __init__(self) -> None:
        self.frames = 0
        self._known: dict[Frame, bool] = {}
        self._contexts: dict[Symbol, set[Frame]] = defaultdict(set)

    def is_native_under(self, entry: Frame) -> bool:
        parents: dict[Frame, Frame | None] = {entry: None}
        pending = [entry]
        for frame in pending:
            parent = parents[frame]
            is_near = parent is None or parent is entry
            hops = [] if frame.symbol.role != "python" or frame in self._known else self._hops(frame, is_near)
            if any(each.symbol.role != "python" or self._known.get(each) for each in (frame, *hops)):
                on_path: Frame | None = frame
                while on_path is not None:
                    self._known[on_path], on_path = True, parents[on_path]
                return True
            new = [each for each in dict.fromkeys(hops) if each not in parents]
            parents.update(dict.fromkeys(new, frame))
            pending += new
        self._known.update(dict.fromkeys(pending, False))
        return False

    def _hops(self, frame: Frame, is_near: bool) -> list[Frame]:
        contexts = self._contexts[frame.symbol]
        if frame not in contexts:
            if len(contexts) >= MAX_CONTEXTS and not is_near:
                return []
            contexts.add(frame)
            self.frames += 1
        return [hop.target for hop in frame.expand().hops]


def _bound_functions(linker: Linker) -> list[tuple[str, Frame]]:
    """For an extension that no Python in the tree wraps."""
    rows = (row for row in linker.bindings() if row.kind in ("function", "method", "static_method"))
    public = (row for row in rows if row.python_name[0] != "<" and row.python_name.rpartition(".")[2][:1] != "_")
    # A function of a shared library has no name in Python that could be imported.
    names = dict.fromkeys(
        row.native_symbol if row.mechanism in ("ctypes", "cffi") else row.python_name for row in public
    )
    meanings = ((name, linker.frames(name)) for name in names)
    return [(name, gathered(found)) for name, found in meanings if len({each.symbol.name for each in found}) == 1]
