"""What three APIs reach, written by hand over two small files, with a cycle and a function that two of them share."""

from msgspec.structs import replace
from sketch import context_of

from valhalla_audit.model.chain import Edge, Node
from valhalla_audit.model.reach import ApiReach, Context, KernelReach, Paths, Reach

FILES = {
    "api.py": """\
def add(): run(Add)
def size(): run(length)
def run(f): f(); Add; length; run(f)
def title(): pass
""",
    "core.cc": """\
m.def("length", &Count);
int Count() { return 1; }
REGISTER(Add, AddKernel, Cast);
void AddKernel() { Cast(); }
REGISTER(Cast, CastKernel);
void CastKernel() {}
void IdleKernel() {}
""",
}
_PLACES = [
    ("api.add", "python", "api.py", 1),
    ("api.size", "python", "api.py", 2),
    ("api.run", "python", "api.py", 3),
    ("core.length", "glue", "core.cc", 1),
    ("Add", "registry", "core.cc", 3),
    ("AddKernel", "kernel", "core.cc", 4),
    ("Cast", "registry", "core.cc", 5),
    ("CastKernel", "kernel", "core.cc", 6),
]
NODES = [Node(f"g{number}", *place, place[-1]) for number, place in enumerate(_PLACES)]


def _edge(source, target):
    near, far = NODES[source], NODES[target]
    token = far.name.rpartition(".")[2]
    return Edge(
        source=near.id, target=far.id, kind="call", confidence="exact", path=near.path, line=near.line, token=token
    )


EDGES = [_edge(*ends) for ends in [(0, 2), (1, 2), (2, 4), (2, 3), (2, 2), (4, 5), (5, 6), (6, 7)]]
CONTEXTS = [
    Context(0, (0,), (2,)),
    Context(1, (1,), (3,)),
    Context(2, (2, 4), (5, 2)),
    Context(2, (3, 4), (4, 3)),
    Context(3),
    Context(4, (5,), (6,)),
    Context(5, (6,), (7,)),
    Context(6, (7,), (8,)),
    Context(7),
]
REACH = Reach(
    [
        ApiReach(
            python_name="api.add",
            aliases=("api.plus", "api.sum"),
            path="api.py",
            line=1,
            status="kernel",
            operators=("Add",),
            kernels=2,
        ),
        ApiReach(python_name="api.size", path="api.py", line=2, status="native", bindings=("core.length",)),
        ApiReach(python_name="api.title", path="api.py", line=4, status="python"),
    ],
    [
        KernelReach(kernel="AddKernel", path="core.cc", line=4, dtypes=("long long",), apis=1, nearest_api="api.add"),
        KernelReach(kernel="CastKernel", path="core.cc", line=6, apis=1, nearest_api="api.add"),
        KernelReach(kernel="IdleKernel", path="core.cc", line=7, reason="nothing calls it"),
    ],
    Paths(NODES, EDGES, CONTEXTS, {"api.add": 0, "api.size": 1}),
)


def reach_audit(folder, reach=REACH, **fields):
    return context_of(folder, FILES, reach=reach, **fields)


def with_item(items, position, **fields):
    return [replace(item, **fields) if number == position else item for number, item in enumerate(items)]
