"""Which public APIs a file, a name or a change can affect, and when that may not be all."""

import json

import pytest
from git_checkout import commit, git, write
from support import files_of, run

TREE = """
--- csrc/limits.h
#define SCALE(x) ((x) * kFactor)
#define TWICE(x) SCALE(SCALE(x))
const int kFactor = 3;
const int kDerived = kFactor + 1;
enum Mode { kSlow, kMiddle,
  kFast };
struct Buffer {
  int size;
  int spare;
};
struct Other { int size; };
void Defaulted(int n = 1);
--- csrc/work.cc
#include "limits.h"
int Scaled() { return TWICE(1); }
int Derived() { return kDerived; }
int Sized(Buffer &b) { return b.size; }
int OtherSized(Other &o) { int spare = 0; return o.size + spare; }  // b.size
int Slow() { return kSlow; }
int Fast() { return kFast; }
void Defaulted(int n) {}
int Leaf() { return 0; }
int Middle() { return Leaf(); }
--- csrc/glue.cc
#include <pybind11/pybind11.h>
#include "limits.h"
int Scaled(); int Derived(); int Sized(Buffer &); int OtherSized(Other &); int Slow(); int Fast(); int Middle();
PYBIND11_MODULE(_c, m) {
  m.def("scaled", &Scaled);
  m.def("derived", &Derived);
  m.def("sized", &Sized);
  m.def("other_sized", &OtherSized);
  m.def("slow", &Slow);
  m.def("fast", &Fast);
  m.def("middle", &Middle);
  m.def("defaulted", [] { Defaulted(); });
}
--- pkg/__init__.py
from ._c import scaled, derived, sized, other_sized, slow, fast, defaulted
from . import _c
from ._settings import LIMIT as _LIMIT
def outer():
    return _inner()
def _inner():
    return _c.middle()
def limited():
    return _LIMIT
--- pkg/_settings.py
BASE = 2
LIMIT = BASE * 2
"""


@pytest.fixture
def tree(tmp_path):
    commit(tmp_path, files_of(TREE))
    return tmp_path


def impact(tree, *arguments):
    done = run("impact", *arguments, "--source", tree, "--format", "json")
    assert done.exit_code == 0, done.exception
    return json.loads(done.stdout)


def names(found):
    return {api["name"].removeprefix("pkg.") for api in found["apis"]}


def edit(tree, path, old, new):
    assert old in (tree / path).read_text()
    (tree / path).write_text((tree / path).read_text().replace(old, new))


def test_a_function_gives_its_apis_with_their_distances_and_its_bindings(tree):
    found = impact(tree, "Leaf")
    assert [(api["name"], api["confidence"], api["distance"]) for api in found["apis"]] == [("pkg.outer", "exact", 4)]
    assert (found["bindings"], found["complete"]) == (["pkg._c.middle"], True)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("SCALE", {"scaled"}),
        ("kFactor", {"scaled", "derived"}),
        ("Buffer::size", {"sized"}),
        ("Buffer::spare", set()),
        ("kFast", {"fast"}),
        ("csrc/work.cc:9", {"outer"}),
        ("work.cc:2-3", {"scaled", "derived"}),
        ("csrc/limits.h", {"scaled", "derived", "sized", "other_sized", "slow", "fast", "defaulted"}),
        ("pkg._inner", {"outer"}),
        ("pkg._settings.BASE", {"limited"}),
    ],
)
def test_each_kind_of_target_reaches_its_own_users(tree, target, expected):
    assert names(impact(tree, target)) == expected


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("csrc/limits.h", "(x) * kFactor", "(x) + kFactor", {"scaled"}),
        ("csrc/limits.h", "kFactor = 3", "kFactor = 4", {"scaled", "derived"}),
        ("csrc/limits.h", "  int size;", "  long size;", {"sized"}),
        ("csrc/limits.h", "  kFast }", "  kFast = 9 }", {"fast"}),
        ("csrc/limits.h", "kSlow, kMiddle", "kSlow, kNew, kMiddle", {"slow", "fast"}),
        ("csrc/limits.h", "int n = 1", "int n = 2", {"defaulted"}),
        ("csrc/limits.h", "const int kDerived = kFactor + 1;\n", "", {"derived"}),
        ("csrc/work.cc", "int Leaf() { return 0; }\n", "", {"outer"}),
        ("csrc/work.cc", "int Leaf() {", "// A leaf.\nint Leaf()  {", set()),
        ("pkg/__init__.py", "_c.middle()", "_c.middle() + 1", {"outer"}),
        ("pkg/_settings.py", "BASE = 2", "BASE = 5", {"limited"}),
        ("pkg/_settings.py", "BASE = 2", "# The base.\nBASE = 2", set()),
    ],
)
def test_a_change_is_followed_from_its_lines(tree, path, old, new, expected):
    edit(tree, path, old, new)
    assert names(impact(tree, "--base", "HEAD")) == expected


@pytest.mark.parametrize(
    ("code", "note"),
    [
        ("template <class T> void Any(T &t) { t.Leaf(); }\nvoid Extra() { Any(unknown()); }", "may reach Leaf"),
        ("int Leaf();\nvoid Keep() { store(Leaf); }\nvoid Extra(int (*f)()) { f(); }", "Leaf is used as a value"),
        ("void Extra() { int $ = = Leaf(); }", "names Leaf"),
    ],
)
def test_what_could_hide_another_api_is_named(tree, code, note):
    write(tree, {"csrc/extra.cc": f'{code}\nPYBIND11_MODULE(extra, m) {{ m.def("extra", &Extra); }}\n'})
    found = impact(tree, "Leaf")
    assert not found["complete"]
    assert any(note in gap["note"] for gap in found["gaps"]), found["gaps"]


def test_a_stop_that_only_listed_apis_reach_hides_nothing(tree):
    edit(tree, "csrc/work.cc", "int Middle() { return Leaf(); }", "int Middle() { unknown().Leaf(); return Leaf(); }")
    assert impact(tree, "Leaf")["complete"]


def test_a_file_that_is_not_read_is_a_gap_and_never_no_api(tree):
    write(tree, {"pkg/fast.rs": "fn quick() {}\n", "tests/helper.cc": "void Help() {}\n"})
    assert [impact(tree, path)["complete"] for path in ("pkg/fast.rs", "tests/helper.cc")] == [False, False]


def test_each_platforms_definition_has_the_api(tmp_path):
    body = "#include <Python.h>\nPyObject *uptime(PyObject *self, PyObject *args) { return PyLong_FromLong(1); }\n"
    module = (
        "#include <Python.h>\nPyObject *uptime(PyObject *self, PyObject *args);\n"
        'static PyMethodDef methods[] = {{"uptime", uptime, METH_NOARGS, NULL}, {NULL}};\n'
        'static struct PyModuleDef def = {PyModuleDef_HEAD_INIT, "_os", NULL, -1, methods};\n'
        "PyMODINIT_FUNC PyInit__os(void) { return PyModule_Create(&def); }\n"
    )
    wrapper = "from . import _os\ndef uptime(): return _os.uptime()\n"
    write(tmp_path, {"linux/up.c": body, "windows/up.c": body, "os.c": module, "pkg/__init__.py": wrapper})
    for path in ("linux/up.c", "windows"):
        assert [(api["name"], api["confidence"]) for api in impact(tmp_path, path)["apis"]] == [
            ("pkg.uptime", "possible")
        ]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "nothing to ask about"),
        (["Leef"], "no symbol named 'Leef'"),
        (["csrc/absent.cc"], "no file or folder named"),
        (["csrc/work.cc:400"], "has no line 400"),
        (["--base", "nowhere"], "no commit named"),
    ],
)
def test_a_target_that_means_nothing_is_an_error_and_never_no_api(tree, arguments, said):
    done = run("impact", *arguments, "--source", tree)
    assert (done.exit_code, said in str(done.exception)) == (2, True)


def test_the_text_says_whether_it_is_complete(tree):
    assert run("impact", "Leaf", "--source", tree).stdout.splitlines() == [
        "1 public API and 1 binding can reach Leaf",
        "  pkg.outer  4 calls away, exact",
        "Complete: no gap could hide another.",
    ]


def test_what_the_base_has_gained_since_the_branch_left_it_is_no_change(tree):
    edit(tree, "csrc/work.cc", "return kFast", "return -kFast")
    commit(tree)
    git(tree, "checkout", "-q", "-b", "topic", "HEAD~")
    edit(tree, "csrc/work.cc", "return kSlow", "return -kSlow")
    assert names(impact(tree, "--base", "main")) == {"slow"}


def test_a_field_under_sizeof_is_that_of_its_own_class(tmp_path):
    code = """
struct A { int count;
  int bytes() { return sizeof(count); } };
struct B { int count;
  int bytes() { return sizeof(count); } };
PYBIND11_MODULE(ext, m) { m.def("a", [] { return A().bytes(); }); m.def("b", [] { return B().bytes(); }); }
"""
    found = impact(write(tmp_path, {"ext.cc": code}), "A::count")
    assert [(api["name"], api["confidence"]) for api in found["apis"]] == [("ext.a", "exact")]


def test_a_modules_set_up_is_never_called_through_a_value(tmp_path):
    code = 'void Run(void (*f)()) { f(); }\nPYBIND11_MODULE(ext, m) {\n  m.def("run", &Run);\n  Prepare();\n}\n'
    assert impact(write(tmp_path, {"ext.cc": code}), "ext.cc:4")["gaps"] == []


NAMESAKES = """
    --- kit/__init__.py
    --- kit/home.py
    from typing import Any
    from os import path
    logger = object()
    def own(x: Any): return path, logger
    --- kit/stranger.py
    from typing import Any
    from kit.logger import make
    import os
    logger = make()
    def strange(x: Any): return os.path, logger
    def lazy():
        from kit.logger import make
    --- kit/logger.py
    def make(): ...
    --- kit/hub.py
    from .home import *
    --- kit/users.py
    from kit.hub import logger as log
    from kit import home as there
    def renamed(): return log
    def dotted(): return there.path
    def late():
        from kit.home import path
        return path
"""


@pytest.mark.parametrize(("line", "expected"), [(1, {"own"}), (2, {"own", "dotted", "late"}), (3, {"own", "renamed"})])
def test_a_global_is_followed_only_where_it_may_come_from_its_module(tmp_path, line, expected):
    found = impact(write(tmp_path, files_of(NAMESAKES)), f"kit/home.py:{line}")
    assert {name.rpartition(".")[2] for name in names(found)} == expected


def test_the_users_of_a_removed_modules_globals_are_affected(tmp_path):
    commit(tmp_path, files_of(NAMESAKES))
    (tmp_path / "kit/home.py").unlink()
    assert names(impact(tmp_path, "--base", "HEAD")) == {f"kit.users.{name}" for name in ("renamed", "dotted", "late")}


def test_a_field_of_a_class_in_a_source_file_is_not_looked_for_in_others(tree):
    edit(tree, "csrc/work.cc", "int Slow() {", "int Slow() { outside().x;")
    write(tree, {"csrc/points.cc": "struct Point {\n  int x;\n};\nint Left(Point p) { return p.x; }\n"})
    assert names(impact(tree, "csrc/points.cc:2")) == set()
