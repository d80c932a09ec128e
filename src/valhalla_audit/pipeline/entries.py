"""Choose what an audit traces."""

from collections import defaultdict

from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol

DEFAULT_ENTRIES = 50
MAX_CONTEXTS = 2  # of one function, unless an entry calls it directly
MAX_FRAMES = 4_000  # Python frames read to learn which public callables reach native code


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
    reach = _Reach()
    found: dict[Symbol, tuple[str, Frame]] = {}
    for name, entry in linker.python.public_callables():
        if reach.frames >= MAX_FRAMES:
            break
        if entry.symbol not in found and reach.is_native_under(entry):
            found[entry.symbol] = name, entry
    return list(found.values())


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
    names = dict.fromkeys(row.python_name for row in rows if not row.python_name.rpartition(".")[2].startswith("_"))
    return [(name, linker.entry(name)) for name in names if name[0] != "<"]
