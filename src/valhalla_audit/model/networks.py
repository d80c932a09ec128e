"""What chains and paths share as networkx graphs. That library is slow to import, so this is imported on demand."""

from typing import TYPE_CHECKING, Any

import networkx as nx
from msgspec import Struct
from msgspec.structs import asdict

if TYPE_CHECKING:
    Network = nx.MultiDiGraph[str]


def network(entries: dict[str, str]) -> "Network":
    """An empty graph. `graph["entries"]` has the first node of each entry."""
    return nx.MultiDiGraph(entries=entries)


def attributes(item: Struct) -> dict[str, Any]:
    """The fields of a node or an edge, less those that say where it stands in the graph."""
    return {name: value for name, value in asdict(item).items() if name not in ("id", "source", "target")}
