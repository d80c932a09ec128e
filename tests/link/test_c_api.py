import pytest
from support import project, trace
from witnessing import check_witnessed

from valhalla_audit.model.coverage import unread_native

TYPES = """
    #include <Python.h>
    static PyObject *go(PyObject *self, PyObject *arguments) { return NULL; }
    static PyMethodDef methods[] = {{"go", go, METH_NOARGS, NULL}, {NULL}};
    static PyTypeObject A = {PyVarObject_HEAD_INIT(NULL, 0) .tp_name = "ext.A", .tp_methods = methods};
    static PyTypeObject B = {PyVarObject_HEAD_INIT(NULL, 0) .tp_name = "ext.B", .tp_methods = methods};
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", NULL, -1, NULL};
"""


def names(folder, sketch):
    with project(folder, sketch) as opened:
        return [row.python_name for row in opened.linker.bindings() if row.kind != "class"]


@pytest.mark.parametrize(
    "adding",
    [
        "for (int i = 0; i < sizeof(all) / sizeof(all[0]) - 1; ++i) PyModule_AddObject(m, called[i], all[i]);",
        "for (int i = 0; i < Py_ARRAY_LENGTH(called); ++i) PyModule_AddObject(m, called[i], all[i]);",
        "for (int i = 0; i < count(); ++i) PyModule_AddObject(m, called[i], all[i]);",
        "for (int i = 0; all[i] != NULL; i++) PyModule_AddObject(m, all[i]->tp_name + 4, all[i]);",
        "for (PyTypeObject **t = all; *t; t++) PyModule_AddObject(m, strrchr((*t)->tp_name, '.') + 1, *t);",
        'PyModule_AddObject(m, "A", outside::hold(1, &A).get()); PyModule_AddObject(m, "B", lookup(2, 3));',
        "add_everything(m);",
    ],
)
def test_types_however_they_are_added(tmp_path, adding):
    sketch = f"""
    --- ext.cpp{TYPES}
    PyMODINIT_FUNC PyInit_ext(void) {{
      PyObject *m = PyModule_Create(&definition);
      const char *called[] = {{"A", "B"}};
      PyTypeObject *all[] = {{&A, &B, NULL}};
      {adding}
      return m;
    }}"""
    assert names(tmp_path, sketch) == ["ext.A.go", "ext.B.go"]


def test_what_no_module_holds_is_listed_and_counted(tmp_path):
    sketch = f"""
    --- ext.c{TYPES}
    static PyMethodDef spare[] = {{{{"idle", go, METH_NOARGS, NULL}}, {{NULL}}}};
    PyMODINIT_FUNC PyInit_ext(void) {{
      PyObject *m = PyModule_Create(&definition);
      PyType_Ready(&B);
      PyModule_AddType(m, &A);
      return m;
    }}"""
    with project(tmp_path, sketch) as opened:
        rows = opened.linker.bindings()
    assert [row.python_name for row in rows] == [
        "<not exported>.B.go",
        "<unknown module>.spare.idle",
        "ext.A",
        "ext.A.go",
    ]
    assert unread_native([], rows) == "2 method tables are held by no module"


def test_a_type_that_a_generated_header_declares(tmp_path):
    sketch = """
        --- module.c
        #include "made_by_the_build.h"
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", NULL, -1, NULL};
        PyMODINIT_FUNC PyInit_ext(void) {
          PyObject *m = PyModule_Create(&definition);
          PyModule_AddObject(m, "Renamed", (PyObject *)&Thing_Type);
          return m;
        }
        --- thing.c
        static PyObject *go(PyObject *self, PyObject *arguments) { return NULL; }  // reaches
        static PyMethodDef methods[] = {{"go", go, METH_NOARGS, NULL}, {NULL}};
        PyTypeObject Thing_Type = {PyVarObject_HEAD_INIT(NULL, 0) .tp_name = "ext.Thing", .tp_methods = methods};
    """
    check_witnessed(tmp_path, sketch, "ext.Renamed.go")


def test_the_module_export_of_python_3_15_and_every_slot(tmp_path):
    sketch = """
        --- ext.c
        static PyObject *f(PyObject *a, PyObject *b) { return NULL; }
        static PyMethodDef methods[] = {{"hello", f, METH_NOARGS, NULL}, {NULL}};
        static PyType_Slot slots[] = {{Py_nb_divmod, f}, {Py_am_await, f}, {Py_nb_inplace_or, f}, {Py_nb_lshift, f},
          {Py_sq_inplace_concat, f}, {Py_bf_getbuffer, f}, {Py_tp_finalize, f}, {0, NULL}};
        static PyType_Spec spec = {"ext.T", 0, 0, 0, slots};
        static int run(PyObject *m) { return PyModule_Add(m, "T", PyType_FromModuleAndSpec(m, &spec, NULL)); }
        static PySlot export[] = {
          PySlot_STATIC_DATA(Py_mod_methods, methods), PySlot_FUNC(Py_mod_exec, run), PySlot_END};
        PyMODEXPORT_FUNC PyModExport_ext(void) { return export; }
    """
    special = ["await", "buffer", "del", "divmod", "iadd", "ior", "lshift", "rdivmod", "rlshift"]
    assert names(tmp_path, sketch) == [*(f"ext.T.__{word}__" for word in special), "ext.hello"]


def test_functions_of_the_c_api_in_a_pybind11_module(tmp_path):
    sketch = """
        --- ext.cpp
        namespace py = pybind11;
        PyObject *Tick(PyObject *, PyObject *) { return nullptr; }
        PyMethodDef one = {"tick", Tick, METH_NOARGS, nullptr};
        PyMethodDef more[] = {{"tock", Tick, METH_NOARGS, nullptr}, {nullptr}};
        PYBIND11_MODULE(ext, m) {
          m.attr("tick") = py::reinterpret_steal<py::object>(PyCFunction_NewEx(&one, nullptr, nullptr));
          PyModule_AddFunctions(m.ptr(), more);
        }
    """
    with project(tmp_path, sketch) as opened:
        found = [(row.python_name, row.native_symbol) for row in opened.linker.bindings()]
    assert found == [("ext.tick", "Tick"), ("ext.tock", "Tick")]


@pytest.mark.parametrize(
    ("body", "raised"),
    [
        ("throw std::bad_optional_access();", ["RuntimeError"]),
        ('throw std::filesystem::filesystem_error("x", {});', ["RuntimeError"]),
        ('try { throw std::ios_base::failure("x"); } catch (const std::exception &) {}', []),
        ("throw nanobind::next_overload();", []),
        ("throw std::not_yet_standard();", [""]),
    ],
)
def test_the_bases_of_standard_exceptions(tmp_path, body, raised):
    sketch = f'--- n.cpp\nvoid f() {{ {body} }}\nNB_MODULE(n, m) {{ m.def("f", &f); }}\n'
    assert [each.python for each in trace(tmp_path, sketch, "n.f").raises] == raised


def test_a_module_that_a_handle_is_given(tmp_path):
    sketch = f"""
    --- ext.cpp{TYPES}
    class Handle {{
      PyObject *held;
     public:
      void Attach(PyObject *given) {{ held = given; }}
      PyObject *Get() {{ return held; }}
    }};
    PyMODINIT_FUNC PyInit_ext(void) {{
      Handle module;
      module.Attach(PyModule_Create(&definition));
      PyModule_AddObject(module.Get(), "A", (PyObject *)&A);
      PyModule_AddIntConstant(module.Get(), "LIMIT", 3);
      return module.Get();
    }}
    """
    assert {"ext.A.go", "ext.LIMIT"} <= set(names(tmp_path, sketch))


def test_an_extension_named_as_its_package_is(tmp_path):
    sketch = f"""
    --- ext/__init__.py
    from .ext import *
    --- src/ext.c{TYPES}
    PyMODINIT_FUNC PyInit_ext(void) {{
      PyObject *module = PyModule_Create(&definition);
      PyModule_AddType(module, &A);
      return module;
    }}
    """
    assert "ext.ext.A.go" in names(tmp_path, sketch)


def test_a_module_that_a_wrapper_makes_and_fills(tmp_path):
    sketch = f"""
    --- ext.cpp{TYPES}
    template <typename T = PyObject> class Reference {{
     protected:
      T *held;
     public:
      Reference(T *given) : held(given) {{}}
      T *operator->() {{ return held; }}
    }};
    class Module : public Reference<> {{
     public:
      Module(PyModuleDef &given) : Reference<>(PyModule_Create(&given)) {{}}
      void Add(const char *name, long number) {{ PyModule_AddIntConstant(held, name, number); }}
      void Add(const char *name, PyTypeObject &type) {{ PyModule_AddObjectRef(this->held, name, (PyObject *)&type); }}
    }};
    PyMODINIT_FUNC PyInit_ext(void) {{
      Module made(definition);
      made.Add("LIMIT", 3L);
      made.Add("Other", A);
      return made.operator->();
    }}
    """
    assert {"ext.Other.go", "ext.LIMIT"} <= set(names(tmp_path, sketch))


def test_a_variable_that_is_spelled_like_a_qualifier(tmp_path):
    sketch = f"""
    --- ext.c{TYPES}
    PyMODINIT_FUNC PyInit_ext(void) {{
      PyObject *__all__;
      PyObject *module = PyModule_Create(&definition);
      __all__ = PyList_New(0);
      PyObject_SetAttrString(module, "__all__", __all__);
      PyModule_AddIntConstant(module, "LIMIT", 3);
      return module;
    }}
    """
    assert "ext.LIMIT" in names(tmp_path, sketch)


def test_a_method_that_is_only_named_like_a_handles_is_followed(tmp_path):
    sketch = f"""
    --- ext.cpp{TYPES}
    struct Limits {{ void Attach(PyObject *to) {{ PyModule_AddIntConstant(to, "LIMIT", 3); }} }};
    PyMODINIT_FUNC PyInit_ext(void) {{
      PyObject *made = PyModule_Create(&definition);
      Limits limits;
      limits.Attach(made);
      return made;
    }}
    """
    assert "ext.LIMIT" in names(tmp_path, sketch)
