"""Where Python meets native code and a framework's templates."""

import pytest
from support import check_trace, edges, project, trace

from valhalla_audit.model.anchors import Step

BOUND = """
    --- kit/core.cpp
    #include <pybind11/pybind11.h>
    namespace py = pybind11;
    struct Tape {
      Tape(int size) {}
      int Wind() { return 1; }
      int Size() { return 2; }
      int Cut() { return 3; }
    };
    py::object Load() { return py::none(); }
    PYBIND11_MODULE(_core, m) {
      py::class_<Tape>(m, "Tape")
          .def(py::init<int>())
          .def("wind", &Tape::Wind)
          .def("cut", &Tape::Cut)
          .def_property_readonly("size", &Tape::Size);
      m.def("load", &Load);
    }
    --- kit/_core.pyi
    class Tape: ...
    def load() -> Tape: ...
    --- kit/__init__.py
    from ._core import Tape as _Tape, load
    class Reel(_Tape):
        def __init__(self):
            super().__init__(3)
        def cut(self): ...
    def inherited():
        reel = Reel()
        reel.wind(), reel.size, reel.cut()
    def declared():
        load().cut()
    def misspelt():
        _Tape(1).rewind()
    def careful():
        if hasattr(_Tape, "wind"):
            _Tape.wind(None)
    def extends(native):
        def copy(cls):
            for name, member in vars(cls).items():
                setattr(native, name, member)
        return copy
    @extends(_Tape)
    class _MoreTape:
        def trim(self): self.cut()
    _Tape.spool = lambda self: self.wind()
    def extended():
        load().trim(), _Tape(1).spool()
"""

OPERATORS = """
    --- valhalla.toml
    [python]
    identity = ["kit.cached"]
    [[python.operator]]
    base = ["kit.Op"]
    key_attribute = "name"
    returns = "kit.Tensor"
    [[python.convention]]
    base = ["kit.Layer", "elsewhere.Layer"]
    runs = ["forward"]
    [[python.namespace]]
    owner = ["kit.ops"]
    [[registry]]
    id = "kernels"
    macro = ["KERNEL"]
    target = 1
    runs = ["Run"]
    --- kernels.cpp
    struct AddKernel { void Run() {} };
    struct MulKernel { void Run() {} };
    KERNEL(Add, AddKernel);
    KERNEL(Mul, MulKernel);
    --- kit/ops.py
    --- kit/__init__.py
    import elsewhere
    from . import ops
    def cached(cls): return elsewhere.cache(cls)
    class Op:
        def __init__(self, name=None): self.name = name or type(self).__name__
    class Add(Op): ...
    class Mul(Op): ...
    class Times(Op):
        def __init__(self): super().__init__("Mul")
    class Layer: ...
    class Sum(elsewhere.Layer):
        def __init__(self): self.add, self.unused = Add(), Mul()
        def forward(self): self.add()
    def layer(): Sum()()
    def renamed(): Times()()
    def through_cache(): cached(Mul)()()
    def generated(): ops.Add()
    class Tensor:
        def __neg__(self): Mul()()
        def __getitem__(self, index): Mul()()
    def on_result(): -Add()()
    def on_tuple(): Add()()[0]
"""


def names(chain):
    return {node.name for node in chain.nodes}


def test_an_subclass_of_a_bound_class_reaches_its_constructor_methods_and_properties(tmp_path):
    reached = names(trace(tmp_path, BOUND, "kit.inherited"))
    assert {"Tape::Tape", "Tape::Wind", "Tape::Size", "kit.Reel.cut"} <= reached
    assert "Tape::Cut" not in reached


def test_methods_that_python_adds_to_a_bound_class_run_on_its_instances(tmp_path):
    assert {"kit._MoreTape.trim", "Tape::Cut", "Tape::Wind"} <= names(trace(tmp_path, BOUND, "kit.extended"))


def test_a_stub_gives_the_type_of_a_native_result_and_is_never_a_node(tmp_path):
    chain = trace(tmp_path, BOUND, "kit.declared")
    assert edges(chain)["kit.declared", "kit._core.Tape.cut"].confidence == "possible"
    assert not any(node.path.endswith(".pyi") for node in chain.nodes)


def test_a_member_with_no_binding_is_a_stop(tmp_path):
    stops = trace(tmp_path, BOUND, "kit.misspelt").stops
    assert [(stop.name, stop.reason) for stop in stops] == [("kit._core.Tape.rewind", "dynamic")]


def test_the_uses_of_a_binding_leave_out_those_that_test_for_it(tmp_path):
    with project(tmp_path, BOUND) as opened:
        assert opened.linker.python.uses_of("kit._core.Tape.wind") == [Step("kit/__init__.py", 8, "kit.inherited")]


@pytest.mark.parametrize(
    "load",
    ["ctypes.CDLL('libgauge.so')", "ctypes.cdll.LoadLibrary(path)", "ctypes.cdll.gauge", "cffi.FFI().dlopen('gauge')"],
)
def test_a_loaded_library_leads_to_its_exported_function(tmp_path, load):
    sketch = f"""
        --- app.py
        import cffi, ctypes
        class Gauge:
            def __init__(self): self.lib = {load}
            def main(self):
                read = self.lib.gauge_read
                read()
                ctypes.CDLL("libc.so.6").puts()
        --- gauge.c
        int gauge_read(void) {{ return 1; }}  // reaches
        int puts(void) {{ return 1; }}
    """
    check_trace(tmp_path, sketch, "Gauge.main")
    with project(tmp_path, sketch) as opened:
        assert [call[:4] for call in opened.linker.python.foreign_calls()] == [
            ("app.lib.gauge_read", "gauge_read", "app.py", 5)
        ]


@pytest.mark.parametrize(
    ("entry", "kernel"),
    [("layer", "AddKernel"), ("renamed", "MulKernel"), ("through_cache", "MulKernel"), ("generated", "AddKernel")],
)
def test_only_the_operator_that_is_called_leads_to_its_kernel(tmp_path, entry, kernel):
    reached = names(trace(tmp_path, OPERATORS, f"kit.{entry}"))
    assert {name for name in reached if name.endswith("::Run")} == {f"{kernel}::Run"}


def test_an_operators_result_is_presumed_for_arithmetic_but_may_be_a_tuple(tmp_path):
    assert (
        edges(trace(tmp_path, OPERATORS, "kit.on_result"))["kit.on_result", "kit.Tensor.__neg__"].confidence
        == "possible"
    )
    assert "kit.Tensor.__getitem__" not in names(trace(tmp_path, OPERATORS, "kit.on_tuple"))


def test_every_subclass_of_an_operator_base_is_listed(tmp_path):
    with project(tmp_path, OPERATORS) as opened:
        assert [name for name, _ in opened.linker.python.operator_classes()] == ["Add", "Mul", "Times"]
