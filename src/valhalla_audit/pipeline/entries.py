"""Choose what an audit draws as chains."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from valhalla_audit.graph.apis import Api
from valhalla_audit.graph.graph import Graph
from valhalla_audit.graph.reach import Reaching
from valhalla_audit.link.frames import Frame
from valhalla_audit.link.linker import Linker
from valhalla_audit.model.reach import ApiReach
from valhalla_audit.source.selection import kind_of

DEFAULT_ENTRIES = 50

Entry = tuple[str, Callable[[], Frame]]


def planned_entries(graph: Graph) -> list[Entry]:
    plan = graph.linker.plan
    is_there = partial(_is_there, graph.linker)
    names = [name for name in plan.settings.entries if name not in plan.optional_entries or is_there(name)]
    return [(name, partial(graph.named, name)) for name in names]


def _is_there(linker: Linker, name: str) -> bool:
    return linker.index.remember(f"has {name}", bool, lambda: bool(linker.frames(name)))


def default_entries(graph: Graph, reaching: Reaching) -> tuple[list[Entry], int]:
    """The public APIs that best show the kernels, then others that reach native code; and how many more there are."""
    linker = graph.linker
    rows = zip(reaching.apis, reaching.api_rows(), strict=True)
    native = [(api, row) for api, row in rows if row.status in ("kernel", "native")]
    shown = Counter(row.nearest_api for row in reaching.kernel_rows())
    kinds = {row.python_name: row.kind for row in linker.natives.rows()}
    idle = _idle_classes(linker)

    def rank(pair: tuple[Api, ApiReach]) -> tuple[bool, bool, int, bool, int, int]:
        (api, row), (owner, name) = pair, pair[0].name.split(".")[-2:]
        own = row.bindings[0] if row.bindings and kind_of(api.path) == "cpp" else ""
        holds_data = api.holds_data or own in idle or kinds.get(own) in ("property", "enum", "constant")
        renown = len(linker.index.snapshot.files if api.name.count(".") == 1 else linker.index.mentioning(owner))
        return name[:2] == "__", row.status != "kernel", -shown[api.name], holds_data, api.depth, -renown

    found: list[Entry] = [(api.name, partial(_frame_of, graph, api)) for api, _ in sorted(native, key=rank)]
    found = found or _bound_functions(graph)
    return found[:DEFAULT_ENTRIES], max(len(found) - DEFAULT_ENTRIES, 0)


def _idle_classes(linker: Linker) -> set[str]:
    """The bound classes whose construction runs nothing, as an exception's does not."""
    entries = linker.natives.table.entries
    built = (each for each in entries if each.targets and each.row.python_name.endswith((".__init__", ".__new__")))
    busy = {each.row.python_name.rpartition(".")[0] for each in built}
    return {each.row.python_name for each in entries if each.row.kind == "class"} - busy


def _frame_of(graph: Graph, api: Api) -> Frame:
    frames = (frame for _, frame in graph.linker.python.public.offer(api.owner).callables)
    return graph.entry(next(frame for frame in frames if frame.identity().number == api.number))


def _bound_functions(graph: Graph) -> list[Entry]:
    """For a library that no Python in the tree wraps."""
    rows = (row for row in graph.linker.bindings() if row.kind in ("function", "method", "static_method"))
    public = (row for row in rows if row.python_name[0] != "<" and row.python_name.rpartition(".")[2][:1] != "_")
    # A function of a shared library has no name in Python that could be imported.
    names = dict.fromkeys(
        row.native_symbol if row.mechanism in ("ctypes", "cffi") else row.python_name for row in public
    )
    meanings = ((name, graph.symbols(name)) for name in names)
    return [(name, partial(graph.named, name)) for name, found in meanings if len({each.name for each in found}) == 1]
