"""C whose names only a macro or a template puts together, and the objects that NumPy's build makes from it."""

from support import edges
from witnessing import check_witnessed

ARRAYS = """
    --- numpy/_core/code_generators/generate_umath.py
    defdict = {
        'add':  # reaches
            Ufunc(2, 1),
        'subtract':
            Ufunc(2, 1),
    }
    --- numpy/_core/loops.c.src
    static void note_FLOAT(void) {}  // reaches
    static void note_DOUBLE(void) {}  // reaches
    static void note_never(void) {}
    /**begin repeat
     * #TYPE = FLOAT, DOUBLE, HALF#
     * #wanted = 1*2, 0#
     */
    #if @wanted@
    /**begin repeat1
     * #kind = add, subtract#
     * #OP = +, -#
     */
    void DISPATCH(@TYPE@_@kind@)(int a) {  // reaches
        note_@TYPE@();
        a = a @OP@ a;
    #if !@wanted@
        note_never();
    #endif
    }
    /**end repeat1**/
    #endif
    /**end repeat**/
    --- numpy/_core/module.c
    static PyObject *product(PyObject *s, PyObject *a) { return NULL; }  // reaches
    static PyObject *array_sort(PyObject *s, PyObject *a) { return NULL; }  // reaches
    static PyMethodDef array_methods[] = {{"sort", array_sort, METH_O}, {NULL}};  // reaches
    static PyTypeObject Array = {.tp_name = "numpy.ndarray", .tp_methods = array_methods};
    static PyTypeObject Dispatcher = {.tp_name = "numpy._ArrayFunctionDispatcher"};
    static PyMethodDef methods[] = {{"dot", product, METH_O},  // reaches
      {"asarray", product, METH_O}, {NULL}};  // reaches
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_multiarray_umath", NULL, -1, methods};
    PyMODINIT_FUNC PyInit__multiarray_umath(void) {
      PyObject *m = PyModule_Create(&definition);
      PyModule_AddType(m, &Array);
      PyModule_AddType(m, &Dispatcher);
      return m;
    }
    --- numpy/_core/__init__.py
    --- numpy/__init__.py
    from ._core import _multiarray_umath
    from ._core._multiarray_umath import _ArrayFunctionDispatcher, add, asarray, ndarray
    def relevant(a): pass
    dot = _ArrayFunctionDispatcher(relevant, _multiarray_umath.dot)
    def main(a):
        add(a, a)
        dot(a)
        asarray(a).sort()
"""


def test_ufuncs_dispatchers_and_array_methods(tmp_path):
    chain = check_witnessed(tmp_path, ARRAYS, "numpy.main")
    assert {node.condition for node in chain.nodes} == {""}
    assert [stop.reason for stop in chain.stops] == ["generated"]
    assert {pair for pair in edges(chain) if pair[0].endswith("add")} == {
        ("numpy._core._multiarray_umath.add", "FLOAT_add"),
        ("numpy._core._multiarray_umath.add", "DOUBLE_add"),
        ("FLOAT_add", "note_FLOAT"),
        ("DOUBLE_add", "note_DOUBLE"),
    }


def test_a_function_whose_name_a_macro_of_its_file_pastes(tmp_path):
    sketch = """
        --- api.h
        extern "C" int dense_train(int n);
        --- model.cpp
        #include "api.h"
        #ifdef DENSE
        #define NAME(x) dense_##x
        #else
        #define NAME(x) sparse_##x
        #endif
        static int step(int n) { return n; }  // reaches
        NAME(result) NAME(train)(int n) { return step(n); }  // reaches
        --- main.cpp
        #include "api.h"
        int run() { return dense_train(1); }
    """
    check_witnessed(tmp_path, sketch, "run")


def test_an_undeclared_c_function_is_linked_only_within_its_extension(tmp_path):
    sketch = """
        --- setup.py
        from setuptools import Extension
        Extension("ext", ["a.c", "b.c"])
        --- a.c
        #include "made_by_the_build.h"
        void run(void) { inside(); elsewhere(); }
        --- b.c
        void inside(void) {}  // reaches
        --- tool.c
        void elsewhere(void) {}
    """
    assert [edge.confidence for edge in check_witnessed(tmp_path, sketch, "run").edges] == ["possible"]


def test_of_many_overriders_those_that_launch_a_kernel_are_followed(tmp_path):
    others = "".join(f"struct L{n} : Layer {{ void Run() override {{}} }};\n" for n in range(20))
    sketch = (
        f"--- layer.h\nstruct Layer {{ virtual void Run() = 0; }};\n{others}"
        "void Forward(Layer *layer) { layer->Run(); }\n"
        '--- relu.cu\n#include "layer.h"\n__global__ void Clip() {}  // reaches\n'
        "struct Relu : Layer { void Run() override { Clip<<<1, 1>>>(); } };  // reaches\n"
    )
    assert [stop.detail for stop in check_witnessed(tmp_path, sketch, "Forward").stops] == [
        "a virtual call with 21 overriders"
    ]
