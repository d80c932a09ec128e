import pytest

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.witness.faults import Witness, unreached
from valhalla_audit.witness.reading import parts

UNNAMED = "neither the line nor its steps name the target"


def objection(line, token, target, kind="call", via=None, role="cpp", path="a.cc", at=2):
    """Judges an edge from lines 1-3 to a definition at line 10. `via` maps lines to their text."""
    via = via or {}
    lines = {1: "void Caller() {", at: line, 10: f"[] {parts(target)[-1]}()", **via}
    steps = tuple(Step(path, number) for number in via)
    edge = Edge(source="a", target="b", kind=kind, confidence="exact", path=path, line=at, token=token, via=steps)
    nodes = [Node("a", "Caller", "cpp", path, 1, 3), Node("b", target, role, path, 10, 10)]
    witness = Witness({(path, number): text for number, text in lines.items()})
    return "".join(fault.reason.partition(": ")[2] for fault in witness.faults(Chain("", nodes, [edge], [], False)))


@pytest.mark.parametrize(
    ("line", "token", "target", "options"),
    [
        ("pool->Grow<int>(1);", "Grow", "ns::Pool<T>::Grow", {}),
        ('Log("http://x"), Grow();', "Grow", "Grow", {}),
        ("table[op]();", "table", "Grow", {"via": {20: "Fn table[] = {Grow};"}}),
        ("total = a + b;", "+", "Vec::operator+", {"kind": "protocol"}),
        ("Guard guard;", "guard", "Guard::~Guard", {"kind": "destruct"}),
        ("REGISTER(Add, AddKernel);", "AddKernel", "AddKernel::Launch", {"kind": "registry"}),
        ("Run(log_add_exp);", "log_add_exp", "LogAddExp", {"kind": "registry", "role": "registry"}),
        ("at::mul_out(x);", "mul_out", "aten::mul", {"kind": "generated"}),
        ("CPU: cat_cpu", "cat_cpu", "ns::IMPL(cat_cpu)", {"kind": "generated"}),
        ("return fn(*args)", "fn", "m.step", {"via": {9: "@logged"}, "path": "a.py", "role": "python"}),
    ],
)
def test_a_true_edge_is_supported(line, token, target, options):
    assert objection(line, token, target, **options) == ""


@pytest.mark.parametrize(
    ("line", "token", "target", "options", "expected"),
    [
        ("Shrink();", "Shrink", "Grow", {}, UNNAMED),
        ("Regrow(); Grown();", "Grow", "Grow", {}, "`Grow` is not on the line"),
        ("Shrink();  // Grow()", "Grow", "Grow", {}, "`Grow` is not on the line"),
        ("Shrink(/* Grow */);", "Shrink", "Grow", {}, UNNAMED),
        ("shrink()  # grow()", "shrink", "m.grow", {"path": "a.py", "role": "python"}, UNNAMED),
        ("Grow();", "", "Grow", {}, "`` is not on the line"),
        ("Grow();", "Grow", "Grow", {"at": 5}, "the line is not in the caller"),
        ("Shrink();", "Shrink", "Grow", {"via": {10: "void Grow() {"}}, UNNAMED),
        ("Shrink();", "Shrink", "Grow", {"kind": "protocol"}, UNNAMED),
        ("Shrink();", "Shrink", "Vec::operator+", {}, UNNAMED),
        ("Shrink();", "Shrink", "<lambda>", {"kind": "callback"}, UNNAMED),
        ("Pool pool;", "Pool", "Pool::Grow", {}, UNNAMED),
        ("REGISTER(Add, AddKernel);", "AddKernel", "MulKernel::Launch", {"kind": "registry"}, UNNAMED),
        ("at::mul(x);", "mul", "aten::multinomial", {"kind": "generated"}, UNNAMED),
        ("Grow();", "Grow", "Grow", {"kind": "overload"}, "they are not overloads of one name"),
    ],
)
def test_a_false_edge_is_not(line, token, target, options, expected):
    assert objection(line, token, target, **options) == expected


def test_a_node_must_be_named_on_its_line():
    chain = Chain("", [Node("a", "ns::Grow", "cpp", "a.cc", 1, 1)], [], [], False)
    assert list(Witness({("a.cc", 1): "int ns::Grow() {"}).faults(chain)) == []
    (fault,) = Witness({("a.cc", 1): "int ns::Shrink() {"}).faults(chain)
    assert fault.reason == "ns::Grow is not named on its line"


def test_a_chain_of_callers_is_connected_against_its_edges():
    nodes = [Node(name, name, "cpp", "a.cc", 1, 1) for name in "ab"]
    edges = [Edge(source="b", target="a", kind="call", confidence="exact", path="a.cc", line=1)]
    assert unreached(Chain("", nodes, edges, [], False, direction="callers")) == []
    assert unreached(Chain("", nodes, edges, [], False)) == nodes[1:]
