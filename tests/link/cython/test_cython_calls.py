import pytest
from git_checkout import write
from support import edges, files_of, project, trace
from witnessing import check_witnessed, witnessed_audit

from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.impact import run_impact
from valhalla_audit.pipeline.project import open_project

LIBRARY = """
    --- native/solver.h
    #define FAST(x) quick(x)
    int solve(int n);
    int quick(int n);
    int unused(int n);
    --- native/solver.c
    #include "solver.h"
    static int step(int n) { return n; }  // reaches
    int solve(int n) { return step(n); }  // reaches
    int quick(int n) { return n; }  // reaches
    int unused(int n) { return n; }
    --- pkg/__init__.py
    from ._core import fit
    --- pkg/_maths.pxd
    cdef int twice(int n) noexcept nogil
    cdef inline int thrice(int n):  # reaches
        return 3 * n
    --- pkg/_maths.pyx
    cdef int twice(int n) noexcept nogil:  # reaches
        return 2 * n
    --- pkg/solver.pxi
    cdef extern from "solver.h":
        int c_solve "solve"(int) nogil
        int FAST(int)
    --- pkg/_core.pyx
    from libc.stdlib cimport free
    from ._maths cimport twice, thrice
    include "solver.pxi"

    ctypedef fused number:
        int
        double

    cdef number same(number x):  # reaches
        return x

    def fit(int n):
        with nogil:
            n = c_solve(twice(n))
        free(NULL)
        return same[int](FAST(thrice(n)))
"""


def test_from_python_through_cimports_and_includes_into_c(tmp_path):
    chain = check_witnessed(tmp_path, LIBRARY, "pkg.fit")
    assert {node.name: node.role for node in chain.nodes if node.note == "cython"} == {
        "pkg._core.fit": "glue",
        "pkg._core.same": "cpp",
        "pkg._maths.twice": "cpp",
        "pkg._maths.thrice": "cpp",
    }
    assert {edge.confidence for edge in chain.edges} == {"exact"}
    assert [(stop.name, stop.reason) for stop in chain.stops] == [("libc.stdlib.free", "external")]


def test_callers_and_impact_cross_cython(tmp_path):
    chain = trace(tmp_path, LIBRARY, "step", callers=True)
    assert [node.name for node in chain.nodes] == ["step", "solve", "pkg._core.fit"]
    with project(tmp_path, LIBRARY) as opened:
        for target in ("native/solver.c:2", "pkg/_maths.pyx:2", "pkg/solver.pxi:2"):
            assert [api.name for api in run_impact(opened, [target]).apis] == ["pkg.fit"], target
        assert run_impact(opened, ["unused"]).apis == []


def test_a_namesake_of_a_header_outside_the_tree_is_no_edge(tmp_path):
    sketch = """
        --- other.c
        int inflate(int n) { return n; }
        --- m.pyx
        cdef extern from "zlib.h":
            int inflate(int)
        def run():
            return inflate(1)
    """
    [stop] = check_witnessed(tmp_path, sketch, "m.run").stops
    assert (stop.name, stop.reason, stop.candidates[0].path) == ("inflate", "external", "other.c")


def test_attributes_and_methods_that_a_pxd_file_declares(tmp_path):
    sketch = """
        --- parts.pxd
        cdef class Wheel:
            cdef int turn(self)
        --- parts.pyx
        cdef class Wheel:
            def __cinit__(self):  # reaches
                pass
            cdef int turn(self):  # reaches
                return 1
            @property
            def size(self):  # reaches
                return 2
            property weight:  # reaches
                def __get__(self):
                    return 3
        cdef class Sail:
            cdef int turn(self):
                return 1
        --- car.pxd
        from parts cimport Wheel
        cdef class Car:
            cdef Wheel front
            cdef inline int honk(self):  # reaches
                return 0
        --- car.pyx
        cdef class Car:
            cpdef drive(self, other):
                cdef Wheel spare = Wheel.__new__(Wheel)
                self.front.turn()
                self.honk()
                return (<Wheel>other).size + spare.weight
    """
    chain = check_witnessed(tmp_path, sketch, "car.Car.drive")
    assert edges(chain)["car.Car.drive", "parts.Wheel.turn"].confidence == "exact"


def test_classes_of_cpp(tmp_path):
    sketch = """
        --- shape.h
        namespace geo {
        struct Pen { void Draw() {} };  // reaches
        struct Shape {
          Shape(int sides) {}  // reaches
          Shape(int a, int b) {}
          virtual int Area() { return 0; }  // reaches
          Pen *GetPen() { return nullptr; }  // reaches
          int Other() { return 1; }
        };
        struct Disc : Shape { int Area() override { return 3; } };  // reaches
        }
        --- m.pyx
        from libcpp.memory cimport shared_ptr
        cdef extern from "shape.h" namespace "geo":
            cdef cppclass Pen:
                void Draw()
            cdef cppclass CShape "geo::Shape":
                CShape(int) except +
                int Area()
                Pen *GetPen()
        cdef class Shape:
            cdef shared_ptr[CShape] inner
            def use(self):
                cdef CShape *fresh = new CShape(3)
                fresh[0].GetPen().Draw()
                return self.inner.get().Area()
    """
    check_witnessed(tmp_path, sketch, "m.Shape.use")


def test_a_callback_and_each_branch_of_a_compile_time_if(tmp_path):
    sketch = """
        --- m.pyx
        DEF FAST = 1
        cdef extern from "<stdlib.h>":
            void qsort(void *, size_t, size_t, int (*)(const void *, const void *))
        IF FAST:
            cdef int order(const void *a, const void *b):  # reaches
                return 0
        ELSE:
            cdef int order(const void *a, const void *b):  # reaches
                return 1
        cdef one(): pass  # reaches
        cdef two(): pass  # reaches
        def sort():
            IF FAST:
                one()
            ELSE:
                two()
            qsort(NULL, 0, 0, &order)
    """
    check_witnessed(tmp_path, sketch, "m.sort")


def test_an_included_file_sees_the_names_of_its_module(tmp_path):
    sketch = """
        --- pkg/__init__.py
        --- pkg/part.pyx
        def start():
            helper()
        --- pkg/main.pyx
        include "part.pyx"
        cdef helper(): pass  # reaches
    """
    assert check_witnessed(tmp_path, sketch, "pkg.main.start").nodes[0].name == "pkg.main.start"


def test_the_compiled_module_stands_beside_its_fallback(tmp_path):
    sketch = """
        --- setup.py
        from setuptools import Extension, setup
        setup(ext_modules=[Extension("pack._fast", ["cy/speedups.pyx"])])
        --- cy/speedups.pyx
        def load(): pass  # reaches
        --- pack/slow.py
        def load(): pass  # reaches
        --- pack/__init__.py
        try:
            from ._fast import load
        except ImportError:
            from .slow import load
        def loads():
            return load()
    """
    assert "pack._fast.load" in {node.name for node in check_witnessed(tmp_path, sketch, "pack.loads").nodes}


def test_a_template_is_written_out_for_each_of_its_literals(tmp_path):
    sketch = """
        --- sums.pyx.tp
        {{py: kinds = [("32", "float"), ("64", "double")]}}
        {{for bits, c_type in kinds}}
        cdef {{c_type}} add{{bits}}({{c_type}} x):  # reaches
            {{if bits == "32"}}
            widen()
            {{endif}}
            return x
        {{endfor}}
        cdef widen(): pass
        def total():
            return add64(1)
    """
    assert [node.name for node in check_witnessed(tmp_path, sketch, "sums.total").nodes] == ["sums.total", "sums.add64"]


def test_a_name_with_a_fallback_is_one_entry(tmp_path):
    sketch = """
        --- pack/_fast.pyx
        cdef quickly(): pass  # reaches
        def load(): quickly()
        --- pack/slow.py
        def load(): pass  # reaches
        --- pack/__init__.py
        try:
            from ._fast import load
        except ImportError:
            from .slow import load
    """
    check_witnessed(tmp_path / "traced", sketch, "pack.load")
    assert {row.python_name: row.status for row in witnessed_audit(tmp_path, sketch).reach.apis}[
        "pack.load"
    ] == "native"


def test_cimports_of_a_python_file_that_cython_compiles(tmp_path):
    sketch = """
        --- wire.h
        static int send_all(void) { return 0; }  // reaches
        --- libwire.pxd
        cdef extern from "wire.h":
            int send_all()
        --- app.py
        from cython.cimports.libwire import send_all
        from cython.cimports.libc.stdlib import free
        def send():
            free(send_all())
    """
    assert [stop.name for stop in check_witnessed(tmp_path, sketch, "app.send").stops] == ["libc.stdlib.free"]


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        ("pkg/solver.pxi", '"solve"', '"unused"'),
        ("pkg/solver.pxi", "solver.h", "absent.h"),
        ("pkg/_core.pyx", 'include "solver.pxi"', ""),
        ("pkg/_maths.pyx", "cdef int twice", "\n\ncdef int twice"),
        ("native/solver.h", "quick(x)", "unused(x)"),
    ],
)
def test_a_warm_run_sees_an_edit(tmp_path, path, old, new):
    def observed(folder, files):
        with open_project(write(folder, files)) as opened:
            result = run_audit(opened)
        return result.chains, result.bindings

    files = files_of(LIBRARY)
    edited = files | {path: files[path].replace(old, new)}
    before = observed(tmp_path / "warm", files)
    after = observed(tmp_path / "warm", edited)
    with open_project(write(tmp_path / "cold", edited), reread=True) as opened:
        cold = run_audit(opened)
    assert before != after == (cold.chains, cold.bindings)


def test_a_class_that_is_only_declared_is_a_stop(tmp_path):
    sketch = """
    --- lone.pxd
    cdef class Reader:  # reaches
        cdef int size
    --- m.pyx
    from lone cimport Reader
    def run():
        return Reader()
    """
    [stop] = check_witnessed(tmp_path, sketch, "m.run").stops
    assert (stop.name, stop.reason, stop.path) == ("Reader", "external", "lone.pxd")


def test_the_branches_of_a_compile_time_choice_exclude_each_other(tmp_path):
    sketch = """
        --- m.pyx
        IF A:
            IF INNER:
                def nested(): pass
        ELIF B:
            def second(): pass
        ELSE:
            def third(): pass
    """
    with project(tmp_path, sketch) as opened:
        conditions = {
            row.python_name: row.condition.replace("(", "").replace(")", "") for row in opened.linker.bindings()
        }
    assert conditions == {"m.nested": "A && INNER", "m.second": "!A && B", "m.third": "!A && !B"}
