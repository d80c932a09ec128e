"""What a schema and a template's hints say of values whose class the source does not give."""

import pytest
from support import trace

KIT = """--- valhalla.toml
[python]
identity = ["kit._C.documented"]
types = { Tensor = "kit.Tensor" }
setters = ["register"]

[[python.hint]]
type = "kit.Tensor"
results = ["kit._C.Base.to*"]

[[python.hint]]
type = "kit.Tensor"
variables = ["input"]
functions = ["kit.layers.*"]

[[python.namespace]]
owner = ["kit._C.ops", "kit._C.Base"]
wrapped = ["packed"]

[python.namespace.renames]
__rmul__ = "mul"

[[schema]]
id = "operators"
path = "ops.yaml"
signature = "func"
--- ops.yaml
- func: neg(Tensor self) -> Tensor
- func: mul(Tensor self, Tensor other) -> Tensor
- func: packed(Tensor self) -> Tensor
- func: sort(Tensor self) -> (Tensor values, int count)
- func: split(Tensor(a) self) -> Tensor(a)[]
- func: max(Tensor self) -> Tensor
- func: max.dim(Tensor self, int dim) -> (Tensor, Tensor)
- func: fft(Tensor self) -> Tensor
--- kit/core.cpp
struct Base {};
PYBIND11_MODULE(_C, m) {
  py::class_<Base>(m, "Base").def("to_host", ToHost).def("size", Size).def("packed", Packed);
  m.def_submodule("ops");
  m.def("documented", Documented);
}
--- kit/__init__.py
from kit import _C
class Tensor(_C.Base): ...
for name in dir(_C.ops):
    globals()[name] = getattr(_C.ops, name)
from .signal import *
--- kit/signal.py
import kit
fft = kit._C.documented(kit.fft, "text")
"""


def operators(folder, code, module="app"):
    sketch = f"{KIT}--- {module.replace('.', '/')}.py\nimport kit\n{code}\n"
    return {node.name for node in trace(folder, sketch, f"{module}.main").nodes if node.role == "registry"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("values, count = kit.sort(x); values.neg()", "sort neg"),
        ("values, count = kit.sort(x); count.neg()", "sort"),
        ("[each.neg() for each in kit.split(x)]", "split neg"),
        ("kit.max(x).neg()", "max neg"),
        ("kit.max(x, 0)[1].neg()", "max neg"),
        ("kit.Tensor().to_host().neg()", "neg"),
        ("kit.Tensor().size().neg()", ""),
        ("kit.Tensor().packed()", "packed"),
        ("(rate * kit.Tensor()).neg()", "mul neg"),
        ("(x * kit.Tensor()).neg()", "mul neg"),
        ("kit.fft(x)", "fft"),
    ],
)
def test_results_lead_on_to_operators(tmp_path, body, expected):
    assert operators(tmp_path, f"def main(x, rate: float): {body}") == set(expected.split())


@pytest.mark.parametrize(("module", "expected"), [("kit.layers", {"neg"}), ("app", set())])
def test_a_hint_on_a_parameter_holds_only_in_its_functions(tmp_path, module, expected):
    assert operators(tmp_path, "def main(other, input): input.neg(); other.sort()", module) == expected


@pytest.mark.parametrize(("value", "expected"), [("options.get('input')", {"neg"}), ("[]", set())])
def test_a_hint_on_a_local_replaces_only_what_is_not_known(tmp_path, value, expected):
    assert operators(tmp_path, f"def main(**options): input = {value}; input.neg()", "kit.layers") == expected


def test_a_setter_stores_the_attribute_that_it_names(tmp_path):
    code = """class Layer:
    def __init__(self):
        self.register("steps", kit.Tensor())
        self.register("other", "count")
    def run(self): self.steps.neg(); self.count.sort()
def main(): Layer().run()"""
    assert operators(tmp_path, code) == {"neg"}


def test_a_wrapping_binding_is_still_the_entry(tmp_path):
    assert trace(tmp_path, KIT, "kit.Tensor.packed").nodes[0].role == "glue"
