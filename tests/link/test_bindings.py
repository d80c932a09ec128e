import json
import subprocess
import sys

import pytest
from demo_build import DEMO
from support import check_trace, project, trace

from valhalla_audit.pipeline.project import open_project

HEAD = "#include <pybind11/pybind11.h>\nnamespace py = pybind11;\n"


def rows(folder, sketch):
    with project(folder, sketch) as opened:
        return opened.linker.bindings()


def mapping(folder, code, more=""):
    return {row.python_name: (row.kind, row.native_symbol) for row in rows(folder, f"--- a.cpp\n{HEAD}{code}\n{more}")}


def test_every_kind_of_member(tmp_path):
    code = """
        struct P { P(int); int Get() const; void Set(int); static P Make(); int x; struct In {}; enum E { A };
                   P operator+(const P &) const; };
        PYBIND11_MODULE(ext, m) {
          auto sub = m.def_submodule("geo");
          py::class_<P> p(sub, "P");
          p.def(py::init<int>()).def("get", &P::Get).def_static("make", &P::Make).def_readwrite("x", &P::x)
           .def_property("v", &P::Get, &P::Set).def(py::self + py::self).def(2 * py::self).def(-py::self)
           .def(py::pickle([](const P &) { return 1; }, [](int) { return P(1); }));
          py::class_<P::In>(p, "In");
          py::enum_<P::E>(p, "E").value("A", P::A).export_values();
          p.attr("fetch") = p.attr("get");
          m.attr("VERSION") = 3;
        }"""
    assert mapping(tmp_path, code) == {
        "ext.VERSION": ("constant", "3"),
        "ext.geo.P": ("class", "P"),
        "ext.geo.P.A": ("constant", "P::A"),
        "ext.geo.P.E": ("enum", "P::E"),
        "ext.geo.P.E.A": ("constant", "P::A"),
        "ext.geo.P.In": ("class", "P::In"),
        "ext.geo.P.__add__": ("method", "P::operator+"),
        "ext.geo.P.__getstate__": ("method", "<lambda>"),
        "ext.geo.P.__init__": ("constructor", "P::P"),
        "ext.geo.P.__neg__": ("method", "operator-"),
        "ext.geo.P.__rmul__": ("method", "operator*"),
        "ext.geo.P.__setstate__": ("method", "<lambda>"),
        "ext.geo.P.fetch": ("method", "P::Get"),
        "ext.geo.P.get": ("method", "P::Get"),
        "ext.geo.P.make": ("static_method", "P::Make"),
        "ext.geo.P.v": ("property", "P::Get"),
        "ext.geo.P.x": ("property", "P::x"),
    }


def test_nanobind(tmp_path):
    code = """
        struct P { int x; int Get(); };
        NB_MODULE(ext, m) { nanobind::class_<P>(m, "P").def_ro("x", &P::x).def_prop_ro("y", &P::Get); }"""
    found = rows(tmp_path, f"--- a.cpp\n{code}")
    assert [(row.python_name, row.kind, row.mechanism) for row in found[1:]] == [
        ("ext.P.x", "property", "nanobind"),
        ("ext.P.y", "property", "nanobind"),
    ]


WAYS = {
    "a helper's return value": """
        py::class_<A> Start(py::module &m) { return py::class_<A>(m, "A"); }
        PYBIND11_MODULE(ext, m) { Start(m).def("f", &A::F); }""",
    "a name from constants": """
        const std::string kPrefix = "";
        constexpr char kName[] = "f";
        PYBIND11_MODULE(ext, m) { py::class_<A>(m, (kPrefix + "A").c_str()).def(kName, &A::F); }""",
    "a name from a trait": """
        template <class T> struct Name; template <> struct Name<A> { static constexpr const char *value = "A"; };
        template <> struct Name<int> { static constexpr const char *value = "Int"; };
        template <class T> void Bind(py::module &m) { py::class_<T>(m, Name<T>::value).def("f", &T::F); }
        PYBIND11_MODULE(ext, m) { Bind<A>(m); }""",
    "a pack and a fold": """
        template <class T> void One(py::module &m) { py::class_<T>(m, "A").def("f", &T::F); }
        template <class... Ts> void All(py::module &m) { (One<Ts>(m), ...); }
        PYBIND11_MODULE(ext, m) { All<A>(m); }""",
    "forwarded arguments": """
        template <class T, class... Args> auto Make(Args &&...a) { return py::class_<T>(std::forward<Args>(a)...); }
        PYBIND11_MODULE(ext, m) { Make<A>(m, "A").def("f", &A::F); }""",
    "a test on types": """
        template <class T> void Bind(py::module &m) {
          py::class_<T> c(m, "A");
          if constexpr (std::is_same_v<T, int>) c.def("g", &T::F); else c.def("f", &T::F);
        }
        PYBIND11_MODULE(ext, m) { Bind<A>(m); }""",
    "the project's macros": """
        #define METHOD(cls, name, fn) .def(#name, &cls::fn)
        #define EXTENSION(name) PYBIND11_MODULE(name, module)
        EXTENSION(ext) { py::class_<A>(module, "A") METHOD(A, f, F); }""",
    "an alias in each block": """
        struct B { void F(); };
        PYBIND11_MODULE(ext, m) { { using C = A; py::class_<C>(m, "A").def("f", &C::F); } { using C = B; } }""",
    "a loop over a table": """
        PYBIND11_MODULE(ext, m) { py::class_<A> a(m, "A"); for (auto name : {"f"}) a.def(name, &A::F); }""",
    "a local lambda": """
        PYBIND11_MODULE(ext, m) {
          auto add = [&](auto &c, const char *name) { c.def(name, &A::F); };
          py::class_<A> a(m, "A");
          add(a, "f");
        }""",
    "call_once": """
        void Bind(py::module *m) { py::class_<A>(*m, "A").def("f", &A::F); }
        PYBIND11_MODULE(ext, m) { static std::once_flag flag; std::call_once(flag, Bind, &m); }""",
    "a table filled at load time": """
        static Registrar r([](py::module *m) { py::class_<A>(*m, "A").def("f", &A::F); });
        PYBIND11_MODULE(ext, m) { for (auto &each : Registrar::All()) each(&m); }""",
    "a wrapper class": """
        template <class T> struct Binder {
          Binder(py::module &m, const char *name) : inner_(m, name) {}
          template <class F> Binder &Add(const char *name, F f) { inner_.def(name, f); return *this; }
          py::class_<T> inner_;
        };
        PYBIND11_MODULE(ext, m) { Binder<A>(m, "A").Add("f", &A::F); }""",
    "a docstring with quotes in its fence": '''
        PYBIND11_MODULE(ext, m) { py::class_<A>(m, "A").def("f", &A::F, R"""(say "hi" {)"""); }''',
    "the macro under each #if": """
        #if NEW
        #ifdef FREE
        PYBIND11_MODULE(ext, m, py::mod_gil_not_used())
        #else
        PYBIND11_MODULE(ext, m, py::other())
        #endif
        #else
        PYBIND11_MODULE(ext, m)
        #endif
        { py::class_<A>(m, "A").def("f", &A::F); }""",
}


@pytest.mark.parametrize("way", WAYS)
def test_however_it_is_written(tmp_path, way):
    found = rows(tmp_path, f"--- a.cpp\n{HEAD}struct A {{ void F(); }};\n{WAYS[way]}\n")
    assert [(row.python_name, row.native_symbol, row.condition) for row in found] == [
        ("ext.A", "A", ""),
        ("ext.A.f", "A::F", ""),
    ]


def test_code_that_no_module_runs_is_given_to_none(tmp_path):
    code = 'void F();\nvoid Dead(py::module &m) { m.def("f", &F); }\nPYBIND11_MODULE(ext, m) {}'
    assert list(mapping(tmp_path, code)) == ["<unknown module>.f"]


def test_a_name_made_at_run_time_is_said_to_be_unknown(tmp_path):
    assert list(mapping(tmp_path, "void F();\nPYBIND11_MODULE(ext, m) { m.def(getenv(x), &F); }")) == ["<unknown name>"]


def test_conditions_and_docstrings(tmp_path):
    sketch = """
        --- a.cpp
        void F();
        void Bind(py::module &m) {
        #ifdef FAST
          m.def("f", &F, py::arg("x") = "no", "Does " "it.");
        #endif
        }
        PYBIND11_MODULE(ext, m) {
        #ifdef GPU
          Bind(m);
        #endif
        }
    """
    [row] = rows(tmp_path, sketch)
    assert (row.condition, row.doc, row.binding_line) == ("defined(GPU) && defined(FAST)", "Does it.", 4)


def test_a_cast_picks_the_overload(tmp_path):
    sketch = """
        --- a.cpp
        struct A {
          int G(const std::string &) const { return 0; }
          int G(short) const { return 1; }
          int G(short) { return 2; }
        };
        PYBIND11_MODULE(ext, m) {
          py::class_<A>(m, "A").def("a", (int (A::*)(const std::string &) const) & A::G)
            .def("b", py::overload_cast<short>(&A::G, py::const_)).def("c", py::overload_cast<short>(&A::G));
        }
    """
    assert [row.native_line for row in rows(tmp_path, sketch)[1:]] == [2, 3, 4]


@pytest.mark.parametrize(
    "more",
    [
        "--- pkg/__init__.py\nfrom . import _ext\n",
        '--- setup.py\nfrom pybind11.setup_helpers import Pybind11Extension\nPybind11Extension("pkg._ext", ["a.cpp"])',
    ],
)
def test_the_dotted_name_comes_from_imports_or_the_build(tmp_path, more):
    assert list(mapping(tmp_path, 'void F();\nPYBIND11_MODULE(_ext, m) { m.def("f", &F); }', more)) == ["pkg._ext.f"]


def test_a_name_that_only_the_build_defines(tmp_path):
    more = "--- CMakeLists.txt\npybind11_add_module(fast a.cpp)\n"
    assert list(mapping(tmp_path, 'void F();\nPYBIND11_MODULE(MODULE_NAME, m) { m.def("f", &F); }', more)) == ["fast.f"]


def test_a_file_built_under_several_names_has_the_shortest(tmp_path):
    more = """--- setup.py
from setuptools import Extension
# Extension("_old", ["a.cpp"], extra_compile_args=["-DNAME=_old"])
Extension("_avx512", ["a.cpp"], extra_compile_args=["-DNAME=_avx512"])
Extension("_plain", ["a.cpp"], extra_compile_args=["-DNAME=_plain"])
"""
    assert list(mapping(tmp_path, 'void F();\nPYBIND11_MODULE(NAME, m) { m.def("f", &F); }', more)) == ["_plain.f"]


def test_a_carried_copy_of_the_library_binds_nothing_by_itself(tmp_path):
    more = "--- contrib/include/pybind11/io.h\ninline void add(module_ m) { class_<Redirect>(m, name); }\n"
    assert list(mapping(tmp_path, 'void F();\nPYBIND11_MODULE(ext, m) { m.def("f", &F); }', more)) == ["ext.f"]


def test_five_thousand_chained_definitions(tmp_path):
    chain = "".join(f'.def("f{n}", &A::F)\n' for n in range(5000))
    code = f'struct A {{ void F(); }};\nPYBIND11_MODULE(ext, m) {{ py::class_<A>(m, "A"){chain}; }}'
    assert len(mapping(tmp_path, code)) == 5001


def test_inheritance_is_resolved_and_not_repeated(tmp_path):
    sketch = """
        --- app.py
        import ext
        def main():
            ext.make().run()
        --- a.cpp
        struct Base { void Run() {} };  // reaches
        struct Heir : Base {};
        struct Other { void Run() {} };
        std::shared_ptr<Heir> Make() { return nullptr; }  // reaches
        PYBIND11_MODULE(ext, m) {
          py::class_<Base>(m, "Base").def("run", &Base::Run);  // reaches
          py::class_<Heir, Base, std::shared_ptr<Heir>>(m, "Heir");
          py::class_<Other>(m, "Other").def("run", &Other::Run);
          m.def("make", &Make);  // reaches
        }
    """
    check_trace(tmp_path, sketch, "app.main")
    assert "ext.Heir.run" not in [row.python_name for row in rows(tmp_path, sketch)]


C_API = """
    static PyObject *run(PyObject *, PyObject *) { return 0; }
    static PyObject *size(PyObject *, void *) { return 0; }
    static int init(PyObject *, PyObject *, PyObject *) { return 0; }
    PyDoc_STRVAR(run_doc, "Runs.");
    static PyMethodDef methods[] = {{"run", (PyCFunction)run, METH_O, run_doc},
                                    {"make", run, METH_O | METH_CLASS}, {NULL}};
    static PyGetSetDef getters[] = {{"size", size, NULL}, {NULL}};
    static PyMemberDef members[] = {{"raw", T_INT, offsetof(Box, raw), 0}, {NULL}};
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "pkg.ext", NULL, -1, NULL};
    %s
    PyMODINIT_FUNC PyInit_ext(void) { PyObject *m = PyModule_Create(&definition); if (!m) return NULL; %s return m; }
"""
TYPES = {
    "by position, declared twice": (
        "static PyTypeObject Type;\nstatic PyTypeObject Type = {PyVarObject_HEAD_INIT(NULL, 0) "
        + '"pkg.Box", ' + "0, " * 25 + "methods, members, getters, 0, 0, 0, 0, 0, (initproc)init};",
        'PyModule_AddObject(m, "Box", (PyObject *)&Type);',
    ),
    "by name": (
        'static PyTypeObject Type = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "pkg.Box", .tp_methods = methods,'
        ".tp_members = members, .tp_getset = getters, .tp_init = init};",
        "PyModule_AddType(m, &Type);",
    ),
    "by assignment, from a table": (
        'static PyTypeObject Type;\nstruct { char *name; PyTypeObject *type; } all[] = {{"Box", &Type}, {NULL}};',
        "Type.tp_methods = methods; Type.tp_members = members; Type.tp_getset = getters; Type.tp_init = init;"
        "for (int i = 0; all[i].name; i++) PyModule_AddObject(m, all[i].name, (PyObject *)all[i].type);",
    ),
    "through the module's state, a wrapping macro and a back-port": (
        "static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_members, members}, {Py_tp_getset, getters},"
        '{Py_tp_init, init}, {0, 0}};\nstatic PyType_Spec spec = {"pkg.Box", 0, 0, 0, slots};\n'
        "#ifdef FAULTS\n#define PyModule_Create(d) ({ int r; if (r) r = PyModule_Create(d); 0; })\n#endif\n"
        "typedef struct { PyTypeObject *box; } state;\nstatic int PyModule_AddType(PyObject *m, PyTypeObject *t) {}",
        "state *s = PyModule_GetState(m); s->box = PyType_FromSpec(&spec); PyTypeObject *all[] = {s->box};"
        "for (int i = 0; i < Py_ARRAY_LENGTH(all); i++) PyModule_AddType(m, all[i]);",
    ),
    "from a spec": (
        "static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_members, members}, {Py_tp_getset, getters},"
        '{Py_tp_init, (void *)init}, {0, 0}};\nstatic PyType_Spec spec = {"pkg.Box", 0, 0, 0, slots};',
        'PyModule_AddObjectRef(m, "Box", PyType_FromSpec(&spec));',
    ),
}  # fmt: skip


@pytest.mark.parametrize("way", TYPES)
def test_c_api_types(tmp_path, way):
    found = rows(tmp_path, "--- a.c\n" + C_API % TYPES[way])
    assert [(row.python_name, row.kind, row.native_symbol, row.doc) for row in found[1:]] == [
        ("pkg.ext.Box.__init__", "constructor", "init", ""),
        ("pkg.ext.Box.make", "static_method", "run", ""),
        ("pkg.ext.Box.raw", "property", "Box::raw", ""),
        ("pkg.ext.Box.run", "method", "run", "Runs."),
        ("pkg.ext.Box.size", "property", "size", ""),
    ]


def test_a_type_declared_in_one_included_file_and_defined_in_another(tmp_path):
    sketch = """
        --- a.c
        static PyTypeObject Type;
        --- b.c
        static PyMethodDef methods[] = {{"run", run, METH_O}, {NULL}};
        static PyTypeObject Type = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "ext.Box", .tp_methods = methods};
        --- main.c
        #include "a.c"
        #include "b.c"
        static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", NULL, -1, NULL};
        PyMODINIT_FUNC PyInit_ext(void) { PyModule_AddType(PyModule_Create(&definition), &Type); }
    """
    assert [row.python_name for row in rows(tmp_path, sketch)] == ["ext.Box", "ext.Box.run"]


def test_a_row_whose_name_is_not_known_is_not_dropped(tmp_path):
    sketch = """
        --- a.c
        static PyMethodDef methods[] = {{GENERATED_NAME, run, METH_O}, {NULL, NULL}};
        static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", NULL, -1, methods};
        PyMODINIT_FUNC PyInit_ext(void) { return PyModule_Create(&definition); }
    """
    assert [(row.python_name, row.native_symbol) for row in rows(tmp_path, sketch)] == [("<unknown name>", "run")]


def test_a_name_may_be_a_python_string(tmp_path):
    sketch = """
        --- a.c
        static PyMethodDef methods[] = {{"run", run, METH_O}, {NULL, NULL}};
        static PyTypeObject Job = {.tp_name = "ext.Job", .tp_methods = methods};
        static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", NULL, -1, NULL};
        static int insert(PyObject *dict, char *name, PyObject *value) {
          PyObject *key = PyUnicode_FromString(name);
          if (key == NULL) return -1;
          return PyDict_SetItem(dict, key, value);
        }
        PyMODINIT_FUNC PyInit_ext(void) {
          PyObject *m = PyModule_Create(&definition);
          insert(PyModule_GetDict(m), "Job", (PyObject *)&Job);
          PyObject_SetAttr(m, PyUnicode_InternFromString("LIMIT"), PyLong_FromLong(3));
          return m;
        }
    """
    found = {row.python_name: row.native_symbol for row in rows(tmp_path, sketch)}
    assert found == {"ext.Job": "", "ext.Job.run": "run", "ext.LIMIT": "PyLong_FromLong(3)"}


def test_tables_joined_at_run_time(tmp_path):
    sketch = """
        --- a.cpp
        static PyMethodDef one[] = {{"a", f, METH_O}, {nullptr}};
        static PyMethodDef two[] = {{"b", f, METH_O}, {nullptr}};
        static PyMethodDef unused[] = {{"c", f, METH_O}, {nullptr}};
        static std::vector<PyMethodDef> all;
        PyMethodDef *Two() { return two; }
        void Add(std::vector<PyMethodDef> &to, PyMethodDef *more) { while (more->ml_name) to.push_back(*more++); }
        PyMODINIT_FUNC PyInit_ext() {
          Add(all, one);
        #ifdef GPU
          Add(all, Two());
        #endif
          static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", nullptr, -1, all.data()};
          return PyModule_Create(&definition);
        }
    """
    assert [(row.python_name, row.condition) for row in rows(tmp_path, sketch)] == [
        ("<unknown module>.unused.c", ""),
        ("ext.a", ""),
        ("ext.b", "defined(GPU)"),
    ]


def test_a_row_added_in_a_loop_keeps_its_condition(tmp_path):
    sketch = """
        --- a.c
        static PyMethodDef more[] = {
          {"a", f, METH_O},
        #ifdef BSD
          {"b", f, METH_O},
        #endif
          {NULL}};
        static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ext", NULL, -1, NULL};
        PyMODINIT_FUNC PyInit_ext(void) {
          PyObject *m = PyModule_Create(&definition);
          for (int i = 0; more[i].ml_name != NULL; i++)
            PyModule_AddObject(m, more[i].ml_name, PyCFunction_NewEx(&more[i], NULL, m));
          return m;
        }
    """
    found = [(row.python_name, row.kind, row.condition) for row in rows(tmp_path, sketch)]
    assert found == [("ext.a", "function", ""), ("ext.b", "function", "defined(BSD)")]


def test_ctypes_calls_have_rows(tmp_path):
    sketch = """
        --- app.py
        import ctypes
        lib = ctypes.CDLL("libx.so")
        def main():
            lib.poke(); lib.mangled(); lib.puts()
        --- x.cpp
        #define API extern "C" __attribute__((visibility("default")))
        API int poke() { return 0; }
        int mangled() { return 0; }
    """
    assert [(row.native_symbol, row.mechanism) for row in rows(tmp_path, sketch)] == [("poke", "ctypes")]


def test_each_throw_becomes_its_python_exception(tmp_path):
    sketch = """
        --- a.cpp
        namespace py = pybind11;
        struct Own : std::out_of_range {}; struct Named : std::exception {}; struct Mapped {};
        #define REQUIRE(x) if (!(x)) throw std::invalid_argument(#x)
        void Quiet() { throw std::logic_error(""); }
        void F() {
          REQUIRE(ok);
          throw Own();
          throw Named();
          throw Mapped();
          throw py::key_error();
          throw sdk::Error();
          try { Quiet(); } catch (const std::exception &) {}
        }
        PYBIND11_MODULE(ext, m) {
          py::register_exception<Named>(m, "NamedError");
          py::register_exception_translator([](std::exception_ptr p) {
            try { std::rethrow_exception(p); } catch (const Mapped &) { PyErr_SetString(PyExc_OSError, ""); }
          });
          m.def("f", &F);
        }
    """
    raises = trace(tmp_path, sketch, "ext.f").raises
    assert [(each.line, each.python) for each in raises] == [
        (6, "ValueError"), (7, "IndexError"), (8, "ext.NamedError"), (9, "OSError"), (10, "KeyError"), (11, ""),
    ]  # fmt: skip


DUMP = """
import json, ember._core as core
def names(owner, prefix):
    for name, value in vars(owner).items():
        if not name.startswith("_") or name == "__init__" and "pybind11" in repr(getattr(value, "__func__", "")):
            yield f"{prefix}.{name}"
            if isinstance(value, type):
                yield from names(value, f"{prefix}.{name}")
print(json.dumps(list(names(core, "ember._core"))))
"""


def test_the_mapping_is_what_the_compiled_demo_exports(built_demo):
    done = subprocess.run([sys.executable, "-c", DUMP], cwd=built_demo, capture_output=True, text=True, check=True)
    with open_project(DEMO) as opened:
        mapped = {row.python_name for row in opened.linker.bindings() if not row.condition}
    assert mapped == set(json.loads(done.stdout))
    assert "ember._core.Executor.run_op" in mapped


def test_a_cast_tells_overloads_apart_by_const(tmp_path):
    sketch = """
    --- a.cpp
    void F(char *x) {}
    void F(const char *x) {}
    PYBIND11_MODULE(ext, m) {
      m.def("changes", py::overload_cast<char *>(&F));
      m.def("reads", py::overload_cast<const char *>(&F));
    }
    """
    with project(tmp_path, sketch) as opened:
        assert {row.python_name: row.native_line for row in opened.linker.bindings()} == {
            "ext.changes": 1,
            "ext.reads": 2,
        }


@pytest.mark.parametrize(("lines", "names"), [(29, ["ext.named"]), (30, [])])
def test_a_function_that_makes_a_name_is_followed_only_when_short(tmp_path, lines, names):
    steps = "  Step();\n" * (lines - 2)
    helper = f'--- name.h\ninline std::string Name() {{\n{steps}  return "named";\n}}\n'
    code = '#include "name.h"\nvoid F() {}\nPYBIND11_MODULE(ext, m) { m.def(Name().c_str(), &F); }'
    assert [name for name in mapping(tmp_path, code, helper) if name == "ext.named"] == names
