"""Choose what an audit traces."""

from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.chain import Symbol

DEFAULT_ENTRIES = 50
MAX_FRAMES = 20_000  # Python frames read to learn which public callables reach native code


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
    public: dict[Symbol, tuple[str, Frame]] = {}
    callers: dict[Frame, list[Frame]] = {}
    native: list[Frame] = []
    for name, entry in linker.python.public_callables():
        if len(callers) >= MAX_FRAMES:
            break
        public.setdefault(entry.symbol, (name, entry))
        pending = [] if entry in callers else [entry]
        callers.setdefault(entry, [])
        while pending and len(callers) < MAX_FRAMES:
            frame = pending.pop()
            if frame.symbol.role != "python":
                native.append(frame)
                continue
            for hop in frame.expand().hops:
                if hop.target not in callers:
                    pending.append(hop.target)
                callers.setdefault(hop.target, []).append(frame)
    reaching = set(native)
    for frame in native:
        new = [caller for caller in dict.fromkeys(callers[frame]) if caller not in reaching]
        reaching.update(new)
        native += new
    return [(name, frame) for name, frame in public.values() if frame in reaching]


def _bound_functions(linker: Linker) -> list[tuple[str, Frame]]:
    """For an extension that no Python in the tree wraps."""
    rows = (row for row in linker.bindings() if row.kind in ("function", "method", "static_method"))
    names = dict.fromkeys(row.python_name for row in rows if not row.python_name.rpartition(".")[2].startswith("_"))
    return [(name, linker.entry(name)) for name in names if name[0] != "<"]
