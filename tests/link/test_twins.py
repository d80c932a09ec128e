"""One function that several files define, of which each build takes one."""

import pytest
from git_checkout import commit
from shelf_project import edit
from support import files_of, project
from witnessing import check_witnessed

from valhalla_audit.facts.cpp.extract import extract
from valhalla_audit.gate.decision import decide

TWINS = {
    "behind one header": """
        --- os.h
        int Uptime();
        --- linux/os.cc
        #include "../os.h"
        int Uptime() { return 1; }  // reaches
        --- windows/os.cc
        #include "../os.h"
        int Uptime() { return 2; }  // reaches
        --- main.cc
        #include "os.h"
        int Main() { return Uptime(); }
    """,
    "one of them beside the header": """
        --- os.h
        struct Clock { int Uptime(); };
        --- os.cc
        #include "os.h"
        int Clock::Uptime() { return 1; }  // reaches
        --- os_windows.cc
        #include "os.h"
        int Clock::Uptime() { return 2; }  // reaches
        --- main.cc
        #include "os.h"
        int Main(Clock &clock) { return clock.Uptime(); }
    """,
    "with a header each": """
        --- linux/os.h
        inline int Uptime() { return 1; }  // reaches
        --- windows/os.h
        inline int Uptime() { return 2; }  // reaches
        --- main.cc
        #include "os.h"
        int Main() { return Uptime(); }
    """,
    "in C, with other parameters on each platform": """
        --- os.h
        #ifdef _WIN32
        #include "windows/api.h"
        #else
        #include "linux/api.h"
        #endif
        --- linux/api.h
        int Uptime(clockid_t clock);
        --- linux/os.c
        #include "../os.h"
        int Uptime(clockid_t clock) { return 1; }  // reaches
        --- windows/api.h
        int Uptime(HANDLE clock);
        --- windows/os.c
        #include "../os.h"
        int Uptime(HANDLE clock) { return 2; }  // reaches
        --- main.c
        #include "os.h"
        int Main(void) { return Uptime(CLOCK); }
    """,
    "through a pointer that each platform initialises": """
        --- os.h
        extern int (*uptime)();
        --- os.cc
        #include "os.h"
        static int Portable() { return 1; }  // reaches
        int (*uptime)() = Portable;
        --- windows/os.cc
        #include "../os.h"
        static int Windows() { return 2; }  // reaches
        int (*uptime)() = Windows;
        --- main.cc
        #include "os.h"
        int Main() { return uptime(); }
    """,
    "with no header, beside strangers": """
        --- valhalla.toml
        secondary = ["/old/"]
        --- app/main.c
        int Uptime(void);
        int Main(void) { return Uptime(); }
        --- app/linux.c
        int Uptime(void) { return 1; }  // reaches
        --- app/windows/os.c
        int Uptime(void) { return 2; }  // reaches
        --- app/private.c
        static int Uptime(void) { return 3; }
        --- app/os_mock.c
        int Uptime(void) { return 4; }
        --- app/tool.c
        int Uptime(void) { return 5; }
        int main(void) { return Uptime(); }
        --- old/os.c
        int Uptime(void) { return 6; }
        --- other/main.c
        int Uptime(void);
        int main(void) { return Uptime(); }
        --- other/os.c
        int Uptime(void) { return 7; }
    """,
}

BOUND = """
    --- arch/linux/uptime.c
    PyObject *os_uptime(PyObject *self, PyObject *args) { return PyLong_FromLong(1); }  // reaches
    --- arch/windows/uptime.c
    #ifdef _WIN32
    PyObject *os_uptime(PyObject *self, PyObject *args) { return PyLong_FromLong(2); }  // reaches
    #endif
    --- os.c
    PyObject *os_uptime(PyObject *self, PyObject *args);
    static PyMethodDef methods[] = {
      {"uptime", os_uptime, METH_NOARGS, NULL},  // reaches
      {NULL}};
    static struct PyModuleDef def = {PyModuleDef_HEAD_INIT, "_os", NULL, -1, methods};
    PyMODINIT_FUNC PyInit__os(void) { return PyModule_Create(&def); }
    --- pkg/__init__.py
    from . import _os
    def uptime():
        return _os.uptime()
"""


@pytest.mark.parametrize("kind", TWINS)
def test_each_definition_is_possible(tmp_path, kind):
    chain = check_witnessed(tmp_path, TWINS[kind], "Main")
    assert {edge.confidence for edge in chain.edges} == {"possible"}
    assert not chain.stops


def test_a_definition_in_the_callers_own_file_is_the_one(tmp_path):
    sketch = """
        --- os.h
        int Uptime();
        --- linux.cc
        #include "os.h"
        int Main() { return Uptime(); }
        int Uptime() { return 1; }  // reaches
        --- windows.cc
        #include "os.h"
        int Uptime() { return 2; }
    """
    assert [edge.confidence for edge in check_witnessed(tmp_path, sketch, "Main").edges] == ["exact"]


def test_a_crowd_of_definitions_is_a_stop(tmp_path):
    plugins = "".join(f"--- plugin{number}.c\nint Start(void) {{ return 0; }}\n" for number in range(17))
    chain = check_witnessed(tmp_path, f"{plugins}--- a.c\nint Start(void);\nint Main() {{ Start(); }}\n", "Main")
    assert [(stop.reason, len(stop.candidates)) for stop in chain.stops] == [("ambiguous", 17)]


def test_a_binding_leads_to_each_definition(tmp_path):
    chain = check_witnessed(tmp_path, BOUND, "pkg.uptime")
    assert [edge.confidence for edge in chain.edges] == ["exact", "possible", "possible"]


def test_a_binding_has_a_row_for_each_definition(tmp_path):
    with project(tmp_path, BOUND) as opened:
        rows = opened.linker.bindings()
    assert [(row.python_name, row.native_path, row.native_line, row.condition) for row in rows] == [
        ("pkg._os.uptime", "arch/linux/uptime.c", 1, ""),
        ("pkg._os.uptime", "arch/windows/uptime.c", 2, "defined(_WIN32)"),
    ]


def test_a_register_with_one_row_for_the_binding_still_covers_it(tmp_path):
    register = "python_name,kind,native_symbol,native_path,reviewer\npkg._os.uptime,function,os_uptime,,Ann\n"
    commit(tmp_path, files_of(BOUND) | {"evidence/api_mapping.csv": register})
    edit(tmp_path / "arch/linux/uptime.c", "(1)", "(3)")
    assert decide(tmp_path, "HEAD").passed
    assert decide(tmp_path, "HEAD", update=True).passed
    assert (tmp_path / "evidence/api_mapping.csv").read_text(encoding="utf-8-sig").count("Ann") == 1


def test_text_after_an_error_directive_costs_no_declaration():
    facts, gaps = extract(b'#ifndef OS\n#error "no platform, "\n  "so no build"\n#endif\nT *Uptime(void);\n')
    assert ([each.name for each in facts.functions], gaps) == (["Uptime"], [])
