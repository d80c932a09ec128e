import pytest
from support import project

from valhalla_audit.facts.cpp import ir
from valhalla_audit.flow.graph import build_graph, evaluated


def orders(folder, body):
    """The calls along each path that takes no edge twice, and how the path ends."""
    with project(folder, f"--- a.cc\nvoid f() {{\n{body}\n}}\n") as opened:
        cpp = opened.linker.cpp
        graph = build_graph(cpp.reading(cpp.function_at("a.cc", 1)).body.block)

    def follow(point, taken):
        code = evaluated(point)
        calls = [ir.called_name(n) for n in (ir.walk(code) if code else ()) if isinstance(n, ir.Call)]
        calls += [f"~{each.name}" for each in point.ending if each.name != "switch"]
        if not point.next:
            yield [*calls, point.kind]
        for slot, following in enumerate(point.next):
            if (point, slot) not in taken:
                yield from ([*calls, *rest] for rest in follow(following, taken | {(point, slot)}))

    return {" ".join(path) for path in follow(graph.entry, frozenset())}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if (a() && !b()) c();", {"a return", "a b return", "a b c return"}),
        ("if (a() || b()) return; c();", {"a return", "a b return", "a b c return"}),
        ("do { if (a()) break; b(); } while (0); c();", {"a c return", "a b c return"}),
        ("for (; a(); b()) { G g; continue; }", {"a return", "a ~g b a return"}),
        ("G g; { H h; if (a()) goto out; b(); } out: c();", {"a ~h c ~g return", "a b ~h c ~g return"}),
        ("switch (a()) { case 1: b(); case 2: break; default: throw 1; }", {"a b return", "a return", "a throw"}),
        ("try { G g; throw 1; } catch (...) { a(); }", {"~g a return"}),
        ("a();\n#ifdef X\nb();\n#endif", {"a return", "a b return"}),
    ],
)  # fmt: skip
def test_paths(tmp_path, body, expected):
    assert orders(tmp_path, body) == expected
