"""The gate blocks what is certainly broken, and nothing that is merely new to it."""

import sys

import pytest
from git_checkout import commit, write
from shelf_project import TREE

from valhalla_audit.facts.python.extract import extract
from valhalla_audit.gate.breakage import native_fault, python_fault
from valhalla_audit.gate.decision import decide

MACROS = {"OPEN": ["INNER"], "INNER": ["namespace a {"], "CHECK": ["do { } while (0)"]}


def native(text, path="a.cc", before=""):
    return native_fault(path, text.encode(), before.encode(), lambda name: MACROS.get(name, []))


def python(text):
    return python_fault(text.encode(), extract(text.encode())[1])


@pytest.mark.parametrize(
    "text",
    [
        "int f() {\n",
        "int f() { CHECK(1); } }\n",
        "int f( { }\n",
        "int f() { return g(1]; }\n",
        "int f() { return 1 +; }\n",
        "int x = ;\n",
        "#if A\nint x;\n",
        "#endif\n",
        "int x; /* never closed\n",
        "<<<<<<< HEAD\nint x;\n=======\nint y;\n>>>>>>> other\n",
    ],
)
def test_native_code_that_no_compiler_takes(text):
    assert native(text)


@pytest.mark.parametrize(
    "text",
    [
        "OPEN\nint x;\n}\n",
        "OUTSIDE_BEGIN\nint x;\n}\n",
        "#if A\nif (a) {\n#else\nif (b) {\n#endif\n}\n",
        "#if 0\ndon't {\n#endif\n",
        "#ifdef DOCUMENTATION\nsome prose = ; {\n#endif\n",
        "char a = '{', b = L'('; const char *c = R\"x(})x\"; // {",
        "struct B : A { using A::operator=; using A::operator+; }; void f(int i) { i++; TEXT(a +;); }\n",
        "#define A /* a\n { */ 1\n",
        "void f() { some @ extension; }\n",
    ],
)
def test_native_code_that_may_be_valid(text):
    assert native(text) is None


def test_a_fragment_may_be_half_of_a_pair_and_a_guarded_header_may_not():
    assert native("namespace a {\n", "begin.h") is None
    assert native("#pragma once\nnamespace a {\n", "whole.h")


def test_a_macro_that_was_there_before_hides_no_brace():
    sound = "void f() { OUTSIDE(1); }\n"
    assert native(sound + "void g() {\n", before=sound)


@pytest.mark.parametrize(
    "text",
    [
        "def f(:\n",
        "x = (\n",
        "x = [1)\n",
        "def f():\npass\n",
        "x = 'open\n",
        "x = 1 +\n",
        "if x\n    pass\n",
        "<<<<<<< HEAD\nx = 1\n=======\nx = 2\n>>>>>>> other\n",
    ],
)
def test_python_that_no_version_takes(text):
    assert python(text)


@pytest.mark.parametrize(
    "text",
    [
        "def g[T = int](x: T): return x\n",
        "class A[T, *Ts = *tuple[int]]:\n    pass\n",
        "lazy import json\n",
        "try: pass\nexcept A, B: pass\n",
        'x = f"{y["a"]}"\nsome future statement\n',
        "x = [*y for y in z]\n",
        "x = a ?? b\n",
        "print 'the old way'\n",
    ],
)
def test_python_that_some_version_may_take(text):
    assert python(text) is None


def test_an_expression_too_long_for_pythons_own_parser_does_not_crash_the_gate():
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(120_000)
    try:
        assert python_fault(b"x = 1" + b"+1" * 200_000, []) is None
    finally:
        sys.setrecursionlimit(limit)


def test_a_file_that_parsed_and_now_has_a_form_that_is_not_known_is_noted(work):
    commit(work, {"csrc/odd.cc": "int Odd() { return 1; }\n"})
    write(work, {"csrc/odd.cc": "int Odd() { return 1 @ 2; }\n", "shelf/api.py": TREE["shelf/api.py"] + "x = a ?? b\n"})
    decision = decide(work, "HEAD")
    assert decision.passed
    assert decision.notes[0] == "csrc/odd.cc is only partly analysed: at line 1, statement not understood"
    assert "shelf/api.py is only partly analysed" in decision.notes[1]
