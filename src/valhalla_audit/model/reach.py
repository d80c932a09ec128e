"""What every public API reaches, and the paths that show it."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.chain import Edge, Node

Status = Literal[
    "kernel",  # it reaches a kernel
    "native",  # it reaches a binding, an operator or other native code, but no kernel
    "python",  # it reaches nothing native, and no stop could hide any
    "unknown",  # it reaches nothing native that is known, but a stop could hide some
]
APIS_NAMED = 5  # beside a finding or a cast


class ApiReach(Struct, frozen=True, kw_only=True):
    """A row of `api_reach.csv`. `operators` and `bindings` are the first that each path meets.

    `stops` counts the calls in its Python, at any remove, whose targets may be in the tree but are not known.
    """

    python_name: str
    aliases: tuple[str, ...] = ()
    path: str
    line: int
    status: Status
    operators: tuple[str, ...] = ()
    bindings: tuple[str, ...] = ()
    backends: tuple[str, ...] = ()
    kernels: int = 0
    stops: int = 0


class KernelReach(Struct, frozen=True, kw_only=True):
    """A row of `kernel_reach.csv`. `reason` says why no API reaches it."""

    kernel: str
    path: str
    line: int
    backend: str = ""
    dtypes: tuple[str, ...] = ()
    apis: int = 0
    nearest_api: str = ""
    reason: str = ""


class Context(Struct, frozen=True, array_like=True, gc=False):
    """A node as some callers run it. Its call number `i` takes `edges[i]` to the context `targets[i]`.

    All are positions in the lists of `Paths`.
    """

    node: int
    edges: tuple[int, ...] = ()
    targets: tuple[int, ...] = ()


class Paths(Struct, frozen=True):
    """Enough of the graph to lead from each API to each of its operators, bindings, kernels and findings.

    Each node and each edge stands once. A path follows `contexts`, since a function that two APIs share may call
    different targets under each. `starts` has the first context of each API that reaches anything native.

    Following an API's contexts meets exactly its row's operators (the names of `registry` nodes, going no further than
    the first on a path), its bindings (`glue` nodes, likewise, and through `python` nodes alone), and as many `kernel`
    nodes as the row counts. Each kernel is so met from as many APIs as its own row counts.
    """

    nodes: list[Node] = []
    edges: list[Edge] = []
    contexts: list[Context] = []
    starts: dict[str, int] = {}


class Reach(Struct, frozen=True):
    apis: list[ApiReach] = []
    kernels: list[KernelReach] = []
    paths: Paths = Paths()
