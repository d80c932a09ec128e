"""A call chain: the nodes that an entry reaches, the edges that prove it, and the stops where knowledge ends."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from msgspec import Struct, field

from valhalla_audit.model.anchors import Step

if TYPE_CHECKING:
    from valhalla_audit.model.networks import Network

MAX_NODES = 1000  # in one chain, unless the user asks for another number
NO_GRADIENT = "no gradient"  # the name of the stop at the entry of a backward chain that met none

Role = Literal["python", "glue", "registry", "cpp", "kernel"]
Confidence = Literal["exact", "possible"]
StopReason = Literal["external", "generated", "dynamic", "ambiguous", "budget"]
EdgeKind = Literal[
    "call",  # the line calls the target, by its name or through what `via` shows
    "virtual",  # the line calls a method that the target overrides
    "indirect",  # the line calls a pointer or table that `via` fills with the target
    "callback",  # the line hands the target, or a lambda that calls it, to other code
    "launch",  # the line starts a device kernel
    "construct",  # the line builds an object; the target is its class or a constructor
    "destruct",  # the line declares or deletes an object; the target is a destructor
    "protocol",  # the language or a call convention runs the target: an operator, `__call__`, a property
    "binding",  # from a binding to its native function, or from a trampoline to a Python override
    "registry",  # joined on a key: into a registration, or from one to what it registers
    "overload",  # from an entry that names several definitions to each; the line is that definition's
    "generated",  # stands for code that the build generates from a schema
]


class Symbol(Struct, frozen=True, order=True, cache_hash=True):
    """A definition, binding or registration. `line` is the one its name stands on."""

    name: str
    role: Role
    path: str
    line: int
    end_line: int
    condition: str = ""
    backend: str = ""
    note: str = ""


class Node(Struct, frozen=True):
    """A symbol's place in one chain. A kernel has the element types that the chain instantiates it for, if known."""

    id: str
    name: str
    role: Role
    path: str
    line: int
    end_line: int
    condition: str = ""
    backend: str = ""
    note: str = ""
    dtypes: tuple[str, ...] = ()


class Edge(Struct, frozen=True, kw_only=True):
    """One edge. `path` and `line` are the place that proves it.

    `token` is the word or operator on that line that makes the edge. Where it is not the target's own name (an
    alias, an attribute, a macro, a table), `via` leads on to a line that does name the target.
    """

    source: str = field(name="from")
    target: str = field(name="to")
    kind: EdgeKind
    confidence: Confidence
    path: str
    line: int
    condition: str = ""
    token: str = ""
    via: tuple[Step, ...] = ()


class Stop(Struct, frozen=True, kw_only=True):
    """A call whose target is not known, with the reason and the definitions that it might be."""

    source: str = field(name="from")
    name: str
    reason: StopReason
    path: str
    line: int
    detail: str = ""
    candidates: tuple[Step, ...] = ()


class Raise(Struct, frozen=True, kw_only=True):
    """A C++ `throw` under a chain, and the Python exception that it becomes (empty when that is not known)."""

    source: str = field(name="from")
    thrown: str
    python: str
    path: str
    line: int
    condition: str = ""
    via: tuple[Step, ...] = ()


class Chain(Struct, frozen=True):
    """The first node is the entry, and edges lead from it to every other.

    In a chain of callers the edges still point from caller to callee, so they lead to the first node.
    """

    entry: str
    nodes: list[Node]
    edges: list[Edge]
    stops: list[Stop]
    truncated: bool
    raises: list[Raise] = []
    direction: Literal["forward", "backward", "callers"] = "forward"

    def to_networkx(self) -> "Network":
        """A `MultiDiGraph` whose nodes go by their ids. Nodes and edges have their fields as attributes."""
        return chains_network([self])


def chains_network(chains: Iterable[Chain]) -> "Network":
    """Several chains as one graph. A node goes by its id, and has its `stops`."""
    from valhalla_audit.model.networks import attributes, network

    graph = network({})
    for chain in chains:
        graph.graph["entries"][chain.entry] = chain.nodes[0].id
        graph.add_nodes_from((node.id, attributes(node) | {"stops": []}) for node in chain.nodes)
        for edge in chain.edges:
            graph.add_edge(edge.source, edge.target, **attributes(edge))
        for stop in chain.stops:
            graph.nodes[stop.source]["stops"].append(stop)
    return graph
