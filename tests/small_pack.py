"""A result written by hand over two small files, for the tests of how a pack is stored."""

from git_checkout import write

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.reach import Reach
from valhalla_audit.model.result import Result
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.render import render
from valhalla_audit.pack.writer import write_pack
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.templates.plan import Plan

FILES = {
    "api.py": "def run():\n    step()\ndef step():\n    pass\n",
    "core.cc": 'void Grow() {\n  ++size;\n}\nPYBIND11_MODULE(core, m) { m.def("grow", &Grow); }\n',
}
CHAIN = Chain(
    "api.run",
    [Node("n0", "api.run", "python", "api.py", 1, 2), Node("n1", "api.step", "python", "api.py", 3, 4)],
    [Edge(source="n0", target="n1", kind="call", confidence="exact", path="api.py", line=2, token="step")],
    [],
    False,
)
FINDING = Finding(
    rule="growth",
    verdict="violated",
    severity="error",
    confidence="high",
    message="grows",
    path="core.cc",
    line=1,
    fingerprint="f",
    steps=(Step("core.cc", 2),),
)


def small_audit(source):
    """The context that a pack is made from."""
    snapshot = Snapshot(source if source.exists() else write(source, FILES))
    result = Result(
        revision=snapshot.revision,
        coverage=[Coverage(path, "parsed") for path in FILES],
        bindings=[Binding("core.grow", "function", "Grow", "pybind11", "core.cc", 4, "core.cc", 1)],
        chains=[CHAIN],
        findings=[FINDING],
        reach=Reach(),
    )
    return ViewContext(result, Plan(), snapshot)


def small_pack(output, **options):
    """Writes the pack, with its source beside it, and gives the notices."""
    context = small_audit(output.parent / "source")
    return write_pack(context, output, render(context), **options)
