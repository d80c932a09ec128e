"""What an audit traces when nobody names an entry."""

import pytest
from support import audit

EXTENSION = """
    --- ext.cpp
    #include <pybind11/pybind11.h>
    namespace py = pybind11;
    struct Options { int size; };
    struct Engine { Engine() {} void Run() {} };
    enum class Mode { kFast };
    void Push() {}
    PYBIND11_MODULE(_ext, m) {
      py::enum_<Mode>(m, "Mode").value("fast", Mode::kFast);
      py::class_<Options>(m, "Options").def(py::init<>()).def_readwrite("size", &Options::size);
      py::class_<Engine>(m, "Engine").def(py::init<>()).def("run", &Engine::Run);
      m.def("push", &Push);
    }
"""


def entries(folder, sketch):
    return [chain.entry for chain in audit(folder, EXTENSION + sketch.lstrip("\n")).chains]


def test_what_does_work_comes_before_what_holds_data(tmp_path):
    sketch = """
    --- pkg/__init__.py
    from ._ext import Mode, Options, Engine
    """
    assert entries(tmp_path, sketch) == ["pkg.Engine", "pkg.Engine.run", "pkg.Mode", "pkg.Options", "pkg.Options.size"]


@pytest.mark.parametrize("folder", ["Tests", "tests-kernels", "benchmarks", "examples/demo", "pkg/test_all"])
def test_tests_and_examples_are_no_api(tmp_path, folder):
    sketch = f"""
    --- {folder}/__init__.py
    import pkg
    def check(): pkg.push()
    --- pkg/__init__.py
    from ._ext import push
    """
    assert entries(tmp_path, sketch) == ["pkg.push"]


def test_what_a_module_imports_for_itself_keeps_its_own_name(tmp_path):
    sketch = """
    --- pkg/__init__.py
    --- pkg/a.py
    from . import _ext as native
    from .b import work
    --- pkg/b.py
    from . import _ext
    def work(): _ext.push()
    """
    assert entries(tmp_path, sketch) == ["pkg.b.work"]


def test_a_private_class_that_is_returned_has_public_methods(tmp_path):
    sketch = """
    --- pkg/__init__.py
    from . import _ext
    class _Model:
        def predict(self): _ext.push()
    class _Unused:
        def predict(self): _ext.push()
    def load(): return _Model()
    """
    assert entries(tmp_path, sketch) == ["pkg._Model.predict"]


def test_the_module_that_most_files_name_comes_first(tmp_path):
    sketch = """
    --- pkg/__init__.py
    --- pkg/addon.py
    from . import image
    def extra(): image.new()
    --- pkg/image.py
    from . import _ext
    def new(): _ext.push()
    """
    assert entries(tmp_path, sketch) == ["pkg.image.new", "pkg.addon.extra"]


def test_a_library_that_nothing_wraps_is_traced_from_its_functions(tmp_path):
    sketch = """
    --- pkg/__init__.py
    import ctypes
    lib = ctypes.CDLL("libsum.so")
    lib.sum.restype = ctypes.c_int
    --- sum.c
    int sum(void) { return 0; }
    """
    assert [chain.entry for chain in audit(tmp_path, sketch).chains] == ["sum"]
