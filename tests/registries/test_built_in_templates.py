"""Small trees in the manner of each framework, traced with the built-in templates."""

import pytest
from support import audit, check_trace, project, trace

from valhalla_audit.link.registries.mapping import operator_mapping
from valhalla_audit.pipeline.examples import try_examples
from valhalla_audit.templates import loader


@pytest.mark.parametrize("name", loader.built_in_names())
def test_every_matcher_finds_its_own_example(name):
    assert [trial for trial in try_examples(name) if trial.fault] == []


SCHEMAS = """
--- aten/src/ATen/native/native_functions.yaml
- func: squash(Tensor self) -> Tensor

- func: floor_at(Tensor self, Scalar min) -> Tensor
  structured_delegate: floor_at.out

- func: floor_at.Tensor(Tensor self, Tensor min) -> Tensor
  dispatch:
    CPU, CUDA: floor_at

- func: floor_at.out(Tensor self, Scalar min, *, Tensor(a!) out) -> Tensor(a!)
  structured: True
  dispatch:
    CPU, CUDA: floor_at_out
    SparseCPU: floor_at_sparse
    MPS: floor_at_mps

- func: mask(Tensor grad, Tensor self) -> Tensor
  variants: function, method
  dispatch:
    CPU: mask_cpu
--- tools/autograd/derivatives.yaml
- name: floor_at(Tensor self, Scalar min) -> Tensor
  self: grad.mask(self)
  result: auto_element_wise
--- aten/src/ATen/core/Tensor.h
namespace at { class Tensor {}; }
--- aten/src/ATen/native/Ops.cpp
#include <ATen/core/Tensor.h>
namespace at { namespace native {
Tensor squash(const Tensor &self) { return at::floor_at(self, 0); }
Tensor floor_at(const Tensor &self, const Tensor &min) { return self; }
Tensor floor_at_sparse(const Tensor &self, const Scalar &min, Tensor &out) { return out; }
Tensor mask_cpu(const Tensor &grad, const Tensor &self) { return grad; }
#define UNARY(name) TORCH_IMPL_FUNC(name##_out)(const Tensor &self, const Tensor &out) { name##_stub(kind(), *this); }
UNARY(floor_at)
Tensor twice(const Tensor &self) { auto once = at::squash(self); return once.mask(self); }
}}
--- aten/src/ATen/native/cpu/Kernels.cpp
namespace at { namespace native {
static void floor_kernel(Iterator &iter) {}
REGISTER_DISPATCH(floor_at_stub, &floor_kernel);
}}
--- aten/src/ATen/native/cuda/Kernels.cu
namespace at { namespace native {
static void floor_kernel(Iterator &iter) {}
REGISTER_DISPATCH(floor_at_stub, &floor_kernel);
}}
--- aten/src/ATen/native/vision.cpp
Tensor nms_cpu(Tensor boxes) { return boxes; }
TORCH_LIBRARY(vision, m) { m.def("nms(Tensor boxes) -> Tensor"); }
TORCH_LIBRARY_IMPL(vision, QuantizedCPU, m) {
  m.impl("nms", TORCH_FN(nms_cpu));
}
"""


def names(chain):
    return [node.name.removeprefix("at::native::") for node in chain.nodes]


def test_a_schema_leads_through_its_delegate_and_a_stub_to_each_kernel(tmp_path):
    chain = trace(tmp_path, SCHEMAS, "aten::squash")
    assert names(chain) == [
        *("aten::squash", "squash", "aten::floor_at", "aten::floor_at", "TORCH_IMPL_FUNC(floor_at_out)"),
        *("floor_at_stub", "floor_at_stub", "floor_kernel", "floor_kernel"),
    ]
    assert [node.backend for node in chain.nodes[-2:]] == ["cpu", "gpu"]
    assert [edge.kind for edge in chain.edges[:4]] == ["generated"] * 4
    assert "SparseCPU" in [stop.name for stop in chain.stops]


def test_a_generated_function_gives_an_object_with_generated_methods(tmp_path):
    assert "mask_cpu" in names(trace(tmp_path, SCHEMAS, "twice"))


def test_backward_passes_through_a_composite_to_the_formula(tmp_path):
    found = names(trace(tmp_path, SCHEMAS, "aten::squash", backward=True))
    assert found == ["aten::squash", "squash", "aten::floor_at", "aten::floor_at::self", "aten::mask", "mask_cpu"]


def test_an_in_place_operator_shares_its_formula_and_a_composite_keeps_its_parts(tmp_path):
    added = """- func: floor_at_(Tensor(a!) self, Scalar min) -> Tensor(a!)
- func: twice(Tensor self) -> Tensor
  dispatch:
    CompositeImplicitAutograd: twice
--- tools/autograd/derivatives.yaml
- name: twice(Tensor self) -> Tensor
  self: grad
"""
    sketch = SCHEMAS.replace("--- tools/autograd/derivatives.yaml\n", added)
    sketch += "--- a.cc\nvoid run(at::Tensor x) { at::floor_at_(x, 0); }\nvoid both(at::Tensor x) { at::twice(x); }\n"
    assert "aten::floor_at::self" in names(trace(tmp_path, sketch, "run", backward=True))
    assert {"aten::twice::self", "aten::floor_at::self"} <= set(names(trace(tmp_path, sketch, "both", backward=True)))


def test_a_library_operator_keeps_its_only_kernel_although_that_is_a_special_case(tmp_path):
    assert "nms_cpu" in names(trace(tmp_path, SCHEMAS, "vision::nms"))


def test_schema_rows_follow_delegates_and_know_that_a_composite_serves_all(tmp_path):
    with project(tmp_path, SCHEMAS) as opened:
        rows = operator_mapping(opened.linker.registries)
    gaps = {row.operator: row.no_kernel_on for row in rows}
    assert (gaps["aten::squash"], gaps["aten::floor_at"], gaps["aten::mask"]) == ("", "", "gpu")
    assert ("mps", "floor_at_mps", "") in [(row.backend, row.kernel, row.kernel_path) for row in rows]


def test_a_damaged_schema_keeps_its_earlier_entries_and_is_a_named_gap(tmp_path):
    result = audit(tmp_path, SCHEMAS.replace("- func: mask(", "- func: [mask("))
    assert "aten::squash" in [row.operator for row in result.operators]
    assert [row.status for row in result.coverage if row.path.endswith("native_functions.yaml")] == ["partial"]


def test_a_launch_reaches_the_released_operator_and_not_its_experimental_twin(tmp_path):
    check_trace(
        tmp_path,
        """
        --- math/log_add/op_api/log_add.cpp
        int launch() { return ADD_TO_LAUNCHER_LIST_AICORE(LogAdd, OP_INPUT(x)); }
        --- math/log_add/op_host/log_add_def.cpp
        class LogAdd : public OpDef {
          explicit LogAdd(const char *name) : OpDef(name) {}  // reaches
        };
        OP_ADD(LogAdd);  // reaches
        int Tile(Context *context) { return 0; }  // reaches
        IMPL_OP_OPTILING(LogAdd).Tiling(Tile);  // reaches
        --- math/log_add/op_kernel/log_add.cpp
        extern "C" __global__ __aicore__ void log_add(GM_ADDR x) {}  // reaches
        --- math/log_add/op_kernel_aicpu/log_add.cpp
        REGISTER_CPU_KERNEL("LogAdd", LogAddKernel);
        --- experimental/log_add/op_kernel/log_add.cpp
        extern "C" __global__ __aicore__ void log_add(GM_ADDR x) {}
        """,
        "launch",
    )


PRIMITIVES = """
--- mindspore/__init__.py
--- mindspore/ops/__init__.py
from .primitive import Abs, Neg, Sign
--- mindspore/ops/primitive.py
class Primitive:
    def __call__(self, x): ...
class Abs(Primitive): ...
class Neg(Primitive): ...
class Sign(Primitive): ...
class Unused(Primitive): ...
--- mindspore/ops/_grad/builders.py
from mindspore import ops as P
@bprop_getters.register(P.Abs)
def get_bprop_abs(self):
    sign = P.Sign()
    def bprop(x):
        return sign(x)
    return bprop
@bprop_getters.register(P.Neg)
def get_bprop_neg(self): ...
--- mindspore/ops/_op_impl/tbe/abs.py
info = TBERegOp("Abs").kernel_name("abs").get_op_info()
--- mindspore/ccsrc/kernels.cc
struct SignKernel { bool Launch() { return true; } };
MS_KERNEL_FACTORY_REG(NativeCpuKernelMod, Sign, SignKernel);
MS_KERNEL_FACTORY_REG(NativeCpuKernelMod, Neg, NegKernel);
REG_BPROP_BUILDER("Neg").SetBody([](Builder *ib) {});
"""


def test_a_python_gradient_counts_only_where_there_is_no_native_one(tmp_path):
    assert "SignKernel::Launch" in names(trace(tmp_path, PRIMITIVES, "mindspore.ops.Abs", backward=True))
    paths = {node.path for node in trace(tmp_path, PRIMITIVES, "mindspore.ops.Neg", backward=True).nodes}
    assert paths == {"mindspore/ops/primitive.py", "mindspore/ccsrc/kernels.cc"}


def test_an_operator_with_no_kernel_at_all_has_a_row(tmp_path):
    gaps = {row.operator: row.no_kernel_on for row in audit(tmp_path, PRIMITIVES).operators}
    assert (gaps["Unused"], gaps["Abs"], gaps["Sign"]) == ("cpu gpu ascend", "cpu gpu", "gpu ascend")
