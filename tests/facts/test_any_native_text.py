"""The readers of Cython, Tempita, SWIG and C templates take any text, and evaluate none of it."""

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from valhalla_audit.facts.cpp import repeats, swig
from valhalla_audit.facts.cython import tempita
from valhalla_audit.facts.cython.extract import extract
from valhalla_audit.facts.python.schema import PythonFacts

SHARED = [
    "\n",
    "\n    ",
    "\n        ",
    " ",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    '"',
    "'",
    ",",
    ":",
    ";",
    "*",
    "=",
    "a",
    "1",
    "\\",
]
CYTHON = [
    "def f",
    "cdef ",
    "class A",
    "int ",
    "IF ",
    "ELSE",
    "DEF ",
    "include ",
    "extern from *",
    "@",
    "try",
    "finally",
]
TEMPITA = ["{{", "}}", "{{for a in ", "{{endfor}}", "{{if ", "{{else}}", "{{endif}}", "{{py:"]
SWIG = ["%{", "%}", "%extend A", "%rename", "%define ", "%enddef", "%include ", "%inline ", "int f()", "%module m"]
REPEATS = ["/**begin repeat\n#a=x,y*2#*/", "/**end repeat**/", "@a@", "void f@a@()", "#if ", "#endif", "#define "]
QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def texts(*words):
    return st.lists(st.sampled_from([*SHARED, *words]), max_size=30).map(lambda parts: "".join(parts).encode())


def check_gaps(text, gaps):
    assert all(1 <= gap.line <= gap.end_line <= text.count(b"\n") + 1 for gap in gaps)


@QUICK
@given(texts(*CYTHON, *TEMPITA), st.booleans())
def test_cython(text, is_template):
    facts, gaps, _ = extract(text, is_template=is_template)
    check_gaps(text, gaps)
    assert len(msgspec.msgpack.decode(msgspec.msgpack.encode(facts), type=PythonFacts).body) == len(facts.body)


@QUICK
@given(texts(*SWIG))
def test_swig(text):
    check_gaps(text, swig.extract(text, ())[1])


@QUICK
@given(texts(*REPEATS))
def test_repeats(text):
    check_gaps(text, repeats.extract(text, ())[1])


def test_nothing_is_evaluated_or_opened(tmp_path):
    (tmp_path / "secret.pxi").write_text("def secret(): pass\n")
    text = f'DEF A = 1 // 0\nif True: DEF B = 9 ** 9 ** 9\ninclude "{tmp_path}/secret.pxi"\ndef f(): pass\n'
    facts, _, _ = extract(text.encode())
    assert [each.name for each in facts.body if hasattr(each, "name")] == ["f"]
    rendered = tempita.render(f"{{{{py: open('{tmp_path}/made', 'w')}}}}{{{{open('{tmp_path}/made', 'w')}}}}")
    assert (rendered.text, (tmp_path / "made").exists()) == (tempita.UNKNOWN, False)


def test_a_template_that_grows_without_bound_is_cut(monkeypatch):
    monkeypatch.setattr(tempita, "MAX_SIZE", 1000)
    rendered = tempita.render("{{for a in (1, 2, 3, 4)}}" * 30 + "x" + "{{endfor}}" * 30)
    assert [gap.reason for gap in rendered.gaps] == ["the template is too long when written out"]


def test_deep_nesting_is_a_gap():
    _, gaps, _ = extract(b"x = " + b"(" * 500 + b")" * 500 + b"\ndef f(): pass\n")
    assert [(gap.line, gap.reason) for gap in gaps] == [(1, "nested too deeply")]
