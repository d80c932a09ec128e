"""Large input is read whole. Past a limit, the place is named and the rest is audited."""

import itertools

import pytest
from git_checkout import commit, write
from shelf_project import blocks
from support import audit, trace

from valhalla_audit.facts import schema_files
from valhalla_audit.facts.cpp import lower_expressions
from valhalla_audit.index import extraction
from valhalla_audit.link.bridges import machine
from valhalla_audit.syntax import expansion


def each(pattern, count):
    return "".join(pattern.replace("@", str(n)).replace("$", str(n + 1)) for n in range(count))


def module(body, before=""):
    return (
        f"--- a.cc\nvoid F() {{}} struct A {{ void f() {{}} }};\n{before}\nPYBIND11_MODULE(a, m) {{\n{body}\n}}\n"
        '--- b.cc\nvoid G() {}\nPYBIND11_MODULE(b, m) { m.def("g", &G); }\n'
    )


def main(body, before=""):
    return f"--- a.cc\nvoid Leaf() {{}} int Val(int) {{}}\n{before}\nvoid Main() {{\n{body}\nLeaf();\n}}\n"


def gaps(result):
    return {row.path: row.reason for row in result.coverage if row.status != "parsed"}


def bomb(payload):
    return f"#define M0 {payload}\n" + each("#define M$ M@ M@\n", 40)


@pytest.fixture
def low_limits(monkeypatch):
    """The real ones take seconds to reach."""
    monkeypatch.setattr(machine, "MAX_STEPS", 100_000)
    monkeypatch.setattr(expansion, "MAX_GROWTH", 20_000)


@pytest.mark.parametrize("target", ["&A::f", "[](A &a) { a.f(); }"])
def test_a_chain_of_5000_calls_is_read_whole(tmp_path, target):
    result = audit(tmp_path, module('py::class_<A>(m, "A")' + each(f'\n.def("f@", {target})', 5000) + ";"))
    assert {row.python_name for row in result.bindings} == {"a.A", "b.g", *(f"a.A.f{n}" for n in range(5000))}
    assert not gaps(result)


def test_a_generated_header_of_3_mb_is_read_whole(tmp_path):
    piece = "#ifndef R@\n#define R@ @\n#endif\nconst char t@[] = {" + "0x2a, " * 100 + "};\ninline void F@() {}\n"
    header = each(piece, 4500)
    assert len(header) > 3_000_000
    sketch = main("F0(); F4499();", '#include "g.h"') + f"--- g.h\n{header}"
    result = audit(tmp_path, sketch, entries=("Main",))
    assert {node.name for node in result.chains[0].nodes} == {"Main", "Leaf", "F0", "F4499"}
    assert not gaps(result)


def test_every_branch_of_a_very_long_if_is_read_under_its_own_test(tmp_path):
    chain = trace(tmp_path, main("#if A < 0\n" + each("#elif A == @\nVal(@);\n", 1500) + "#endif"), "Main")
    conditions = [edge.condition for edge in chain.edges if edge.token == "Val"]
    assert len(conditions) == 1500
    assert conditions[:1] + conditions[-1:] == ["!(A < 0) && A == 0", "!an_earlier_branch() && A == 1499"]


SET_UP = {
    "runs past 100,000 expressions": module("for (int i = 0; i < 999; i++) for (int j = 0; j < 999; j++) m.doc();"),
    "more than 10,000 turns": module("for (int i = 0; i < 10001; i++) {}"),
    "calls nested more than 40 deep": module(
        "R50(m);", 'void R0(py::module &m) { m.def("f", &F); }\n' + each("void R$(py::module &m) { R@(m); }\n", 50)
    ),
    "nested more than 12,000 deep": module('py::class_<A>(m, "A")' + each('.def("f@", &A::f)', 6100) + ";"),
    "macros expand to more than": module("M40;", bomb('m.def("f", &F);')),
    "macros expand": module("H(m);", bomb("int x;") + "#define ALL(x) void x() { M40 }\nALL(H)"),
}


@pytest.mark.parametrize("reason", SET_UP)
def test_set_up_code_past_a_limit_is_a_named_gap(tmp_path, low_limits, reason):
    result = audit(tmp_path, SET_UP[reason])
    assert list(gaps(result)) == ["a.cc"]
    assert "bindings may be missing" in gaps(result)["a.cc"]
    assert reason in gaps(result)["a.cc"]
    assert "b.g" in [row.python_name for row in result.bindings]


def test_the_gate_blocks_only_the_change_that_takes_set_up_code_past_a_limit(tmp_path):
    source = "PYBIND11_MODULE(a, m) {\nfor (int i = 0; i < %d; i++) {}\n}\n"
    commit(tmp_path, {"a.cc": source % 10_000})
    assert blocks(write(tmp_path, {"a.cc": source % 10_001})) == [("unparsed-file", "a.cc", 2)]
    commit(tmp_path)
    assert blocks(write(tmp_path, {"a.cc": "\n" + source % 10_002})) == []


def test_a_name_that_doubles_without_end_is_an_unknown_name(tmp_path):
    body = 'std::string s = "a"; for (int i = 0; i < 99; i++) s = s + s; m.def(s.c_str(), &F);'
    assert [row.python_name for row in audit(tmp_path, module(body)).bindings] == ["<unknown name>", "b.g"]


DEEP = lower_expressions.MAX_NESTING + 1
BODIES = {
    "parentheses": main("int x = " + "(" * DEEP + "Val(1)" + ")" * DEEP + ";"),
    "blocks": main("{" * 5 * DEEP + "Val(1);" + "}" * 5 * DEEP),
    "macros that double": main("M40;", bomb("Val(1);")),
    "macros in a row": main("M99;", "#define M0 Val(1)\n" + each("#define M$ M@\n", 99)),
    "arguments that multiply": main("D(D(D(D(1))));", "#define D(x) " + "x + " * 2000 + "0"),
    "Python": "--- a.py\ndef Leaf(): ...\ndef Main():\n    " + "[" * 5000 + "f()" + "]" * 5000 + "\n    Leaf()\n",
}


@pytest.mark.parametrize("name", BODIES)
def test_a_body_past_a_limit_has_a_budget_stop_and_keeps_its_other_calls(tmp_path, low_limits, name):
    (chain,) = audit(tmp_path, BODIES[name], entries=("Main",)).chains
    assert "budget" in [stop.reason for stop in chain.stops]
    assert any(node.name.endswith("Leaf") for node in chain.nodes)


def test_a_file_that_holds_up_the_parser_is_a_named_gap(tmp_path, monkeypatch):
    real = extraction.extract_file

    def endless(snapshot, path, masked):
        if path == "a.cc":
            sum(itertools.repeat(0))  # in native code, as the parser is
        return real(snapshot, path, masked)

    audit(tmp_path, "--- b.cc\nint b;\n")
    monkeypatch.setattr(extraction, "MAX_SECONDS", 0.2)
    monkeypatch.setattr(extraction, "extract_file", endless)
    result = audit(tmp_path, "--- a.cc\nint a;\n")
    assert gaps(result) == {"a.cc": "the parser crashed, or ran out of time or memory"}


def test_a_schema_nested_past_the_limit_keeps_its_earlier_entries():
    entries, (gap,) = schema_files.extract(b"a: 1\nb:\n" + b"- " * 20 + b"x\n")
    assert ([entry.name for entry in entries], gap.line, gap.reason) == (["a"], 2, "nested more than 16 deep")


def test_files_nested_past_a_limit_are_named_gaps(tmp_path):
    cpp, python = each("#ifdef A@\n", 300) + "#endif\n" * 300, "".join(" " * n + "if x:\n" for n in range(300))
    result = audit(tmp_path, f"--- a.cc\n{cpp}--- a.py\n{python}--- b.py\n")
    assert gaps(result) == {
        "a.cc": "lines 201-601: #if nested more than 200 deep",
        "a.py": "lines 1-300: nested too deeply",
    }
