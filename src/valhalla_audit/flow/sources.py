"""Where the values of a body may come from, on any path. This only chooses what is worth following."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.paths.analysis import Analysis
from valhalla_audit.index.memo import memoised
from valhalla_audit.link.cpp.reading import Reading


class Sources:
    """The calls, results and assignments of one body, whatever the path. Those of its lambdas are left out."""

    def __init__(self, reading: Reading) -> None:
        own = list(ir.walk(reading.body.block, lambdas=False)) if reading.lambdas else reading.nodes
        self.calls = [node for node in own if isinstance(node, ir.Call)]
        self.results = [node.value for node in own if isinstance(node, ir.Return) and node.value]
        self.stored: list[ir.Expression] = []  # in fields
        self.assigned: dict[ir.Declare, list[ir.Expression]] = defaultdict(list)
        for node in own:
            if isinstance(node, ir.Declare) and node.value:
                self.assigned[node].append(node.value)
            elif isinstance(node, ir.Assign) and node.op == "=":
                if local := local_of(node.target):
                    self.assigned[local].append(node.value)
                elif isinstance(node.target, ir.Member):
                    self.stored.append(node.value)

    def of(self, values: Iterable[ir.Expression]) -> list[ir.Expression]:
        """The expressions that these may take their values from, through locals, casts and `?:`; the locals too."""
        found: list[ir.Expression] = []
        pending, seen = list(values), set[ir.Declare]()
        for node in map(ir.bare, pending):
            if isinstance(node, ir.Conditional):
                pending += (node.then, node.otherwise)
            elif isinstance(node, ir.Assign) or (isinstance(node, ir.Binary) and node.op == ","):
                pending.append(node.value if isinstance(node, ir.Assign) else node.right)
            elif (local := local_of(node)) is None:
                found.append(node)
            elif local not in seen:
                seen.add(local)
                found.append(node)
                pending += self.assigned.get(local, ())
        return found


@memoised("fact", None)
def sources_of(analysis: Analysis, reading: Reading) -> Sources:
    return Sources(reading)


def local_of(node: ir.Expression) -> ir.Declare | None:
    """The local or parameter that an expression names, under any cast."""
    node = ir.bare(node)
    return node.local if isinstance(node, ir.Name) else None


def is_null(node: ir.Expression) -> bool:
    return isinstance(node, ir.Constant) and (node.kind == "null" or node.value == "0")
