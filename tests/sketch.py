"""Chains from a few lines of text, for the tests of what people look at."""

from itertools import pairwise

from git_checkout import write

from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.model.result import Result
from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.templates.plan import Plan


def sketch(*paths, **fields):
    """Each path is `a > b > c`. A name may end in `/role` and `/role/backend`; the default role is `cpp`.

    A node's id is its name, and `?` before a name makes the edge into it a possible one.
    """
    nodes, edges = {}, {}
    for path in paths:
        steps = []
        for word in path.split(" > "):
            name, role, backend = (*word.lstrip("?").split("/"), "", "")[:3]
            file = "pkg/api.py" if role == "python" else "src/core.cc"
            line = len(nodes) + 1
            nodes.setdefault(name, Node(name, name, role or "cpp", file, line, line + 9, backend=backend))
            steps.append((nodes[name], "possible" if word.startswith("?") else "exact"))
        for (source, _), (target, confidence) in pairwise(steps):
            edges[source.id, target.id] = Edge(
                source=source.id,
                target=target.id,
                kind="call",
                confidence=confidence,
                path=source.path,
                line=source.line,
            )
    fields = {"stops": [], "truncated": False, **fields}
    return Chain(next(iter(nodes)), list(nodes.values()), list(edges.values()), **fields)


def context_of(folder, files=None, plan=None, **fields):
    """An audit's context with the given fields in its result, over the two files that sketches cite."""
    lines = "".join(f"source line {number}\n" for number in range(1, 400))
    write(folder, {"pkg/api.py": lines, "src/core.cc": lines, **(files or {})})
    fields = {"revision": Revision(), "coverage": [], **fields}
    return ViewContext(Result(**fields), plan or Plan(), Snapshot(folder))
