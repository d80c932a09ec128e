"""Python and operators that MindSpore's build generates from YAML. No generator is run."""

import pytest
from support import trace
from witnessing import check_witnessed, witnessed_audit

from valhalla_audit.model.errors import InputError

TREE = """
--- mindspore/__init__.py
from mindspore.common import Tensor
from mindspore import ops
--- mindspore/common.py
class Tensor:
    def size(self): pass
--- mindspore/ops/primitive.py
class Primitive: pass
--- mindspore/ops/__init__.py
from .auto_generate import hardswish, HSwish, bmm_ext, cumsum_ext, by_hand
from .functional_overload import product
--- mindspore/ops/operations/__init__.py
--- mindspore/ops/operations/manually_defined/__init__.py
--- mindspore/ops/operations/manually_defined/ops_def.py
def by_hand(): pass
--- mindspore/ops/tensor_method.py
def slow_product(x): pass
def unused(x): pass
--- op_def/hswish_op.yaml
hswish:
  returns:
    output:
      dtype: tensor
  class:
    name: HSwish
  function:
    name: hardswish
  dispatch:
    enable: True
--- op_def/bmm_ext_op.yaml
bmm_ext:
  dispatch:
    enable: True
    CPU: BatchProductCPU
  class:
    name: BatchProduct
--- op_def/cumsum_ext_op.yaml
cumsum_ext:
  args:
    dim:
      prim_init: True
  dispatch:
    enable: True
    Ascend: CumsumExtAscend
    CPU: None
--- op_def/logit_op.yaml
logit:
  function:
    disable: True
--- pyboost/aclnn_config.yaml
BatchProduct: 'aclnnBatchMatMul'
--- ops/api_def/product.yaml
product:
  - op_yaml: bmm_ext_op.yaml
    py_method: unused
    CPU: pyboost
    interface: tensor, function
  - op_yaml: deprecated/product_method.yaml
    py_method: slow_product
    CPU: py_method
    interface: tensor
--- ops/api_def/times.yaml
times:
  alias: product
--- ops/kernel/cpu/all.cc
struct HSwishKernel { bool Launch() { return true; } };
MS_KERNEL_FACTORY_REG(NativeCpuKernelMod, HSwish, HSwishKernel);
namespace mindspore::kernel::pyboost {
void BatchProductCPUCustomize() {}
}
--- ops/kernel/ascend/cumsum.cc
namespace mindspore::kernel::pyboost {
void CumsumExtAscendCustomize() { LAUNCH_ACLNN(aclnnCumsum, context, stream); }
}
--- app.py
import mindspore
from mindspore.ops.auto_generate import HSwish, Logit, hswish_op, logit
from mindspore.ops.auto_generate.pyboost_inner_prim import cumsum_ext_impl, _PyboostCumsumExtPrim
"""
HSWISH, PRODUCT = "HSwishKernel::Launch", "mindspore::kernel::pyboost::BatchProductCPUCustomize"
CUMSUM = "mindspore::kernel::pyboost::CumsumExtAscendCustomize"


def run(tmp_path, body):
    return trace(tmp_path, f"{TREE}def run(x: mindspore.Tensor): {body}\n", "app.run")


def kernels(chain):
    return {(node.name, node.backend) for node in chain.nodes if node.role == "kernel"}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mindspore.ops.hardswish(x)", {(HSWISH, "cpu")}),
        ("HSwish()(x)", {(HSWISH, "cpu")}),
        ("HSwish().add_prim_attr('a', 1).shard(())(x)", {(HSWISH, "cpu")}),
        ("hswish_op(x)", {(HSWISH, "cpu")}),
        ("HSwish()", set()),
        ("HSwish().add_prim_attr('a', 1)", set()),
        ("cumsum_ext_impl(x)", {(CUMSUM, "ascend")}),
        ("_PyboostCumsumExtPrim()(x)", {(CUMSUM, "ascend")}),
        ("mindspore.ops.product(x)", {(PRODUCT, "cpu")}),
        ("x.product()", {(PRODUCT, "cpu")}),
        ("x.times()", {(PRODUCT, "cpu")}),
        ("hswish_op(x).product()", {(HSWISH, "cpu"), (PRODUCT, "cpu")}),
    ],
)
def test_a_generated_name_runs_its_operator_s_kernels(tmp_path, body, expected):
    assert kernels(run(tmp_path, body)) == expected


@pytest.mark.parametrize(
    ("body", "called"),
    [
        ("hswish_op(x)", {"aclnnHSwish"}),
        ("mindspore.ops.bmm_ext(x)", {"aclnnBatchMatMul"}),
        ("cumsum_ext_impl(x)", {"aclnnCumsum"}),
        ("Logit()(x)", set()),
    ],
)
def test_a_call_into_the_vendor_s_library_is_a_stop_under_its_name(tmp_path, body, called):
    assert {stop.name for stop in run(tmp_path, body).stops if stop.name.startswith("aclnn")} == called


def test_only_a_method_that_falls_back_on_python_reaches_it(tmp_path):
    def reached(body):
        return {node.name.rpartition(".")[2] for node in run(tmp_path, body).nodes} & {"slow_product", "unused"}

    assert reached("x.product()") == {"slow_product"}
    assert reached("mindspore.ops.product(x)") == set()


def test_a_disabled_function_is_not_generated(tmp_path):
    chain = run(tmp_path, "logit(x)")
    assert (len(chain.nodes), [stop.reason for stop in chain.stops]) == (1, ["generated"])


def test_an_operator_that_nothing_implements_is_a_stop(tmp_path):
    assert [stop.detail for stop in run(tmp_path, "Logit()(x)").stops] == [
        "no implementation of this operator was found"
    ]


def test_a_generated_package_also_has_what_is_written_by_hand(tmp_path):
    sketch = TREE.replace("def by_hand(): pass", "def by_hand(): pass  # reaches")
    check_witnessed(tmp_path, f"{sketch}def run(): mindspore.ops.by_hand()\n", "app.run")


def test_generated_names_are_public_apis_at_their_lines_in_a_pack_that_verifies(tmp_path):
    rows = {row.python_name: row for row in witnessed_audit(tmp_path, TREE).reach.apis}
    found = {name: (row.path, row.line, row.status) for name, row in rows.items() if row.path.endswith(".yaml")}
    assert found == {
        "mindspore.ops.hardswish": ("op_def/hswish_op.yaml", 8, "kernel"),
        "mindspore.ops.HSwish": ("op_def/hswish_op.yaml", 6, "kernel"),
        "mindspore.ops.bmm_ext": ("op_def/bmm_ext_op.yaml", 1, "kernel"),
        "mindspore.ops.cumsum_ext": ("op_def/cumsum_ext_op.yaml", 1, "kernel"),
        "mindspore.ops.product": ("ops/api_def/product.yaml", 1, "kernel"),
        "mindspore.Tensor.product": ("ops/api_def/product.yaml", 1, "kernel"),
        "mindspore.Tensor.times": ("ops/api_def/times.yaml", 1, "kernel"),
    }


def test_a_generated_constant_stands_for_its_key(tmp_path):
    sketch = f"{TREE}def run(x): Logit()(x)\n--- ops/kernel/ascend/adapter.cc\n"
    chain = trace(tmp_path, f"{sketch}REG_ADPT_DESC(Any, prim::kPrimLogit->name(), ADPT_DESC(Any))\n", "app.run")
    assert ("Logit", "ascend") in {(node.name, node.backend) for node in chain.nodes}


def test_a_name_that_nothing_generates_is_not_suggested_for_itself(tmp_path):
    with pytest.raises(InputError) as raised:
        trace(tmp_path, TREE.replace("import hardswish,", "import absent, hardswish,"), "mindspore.ops.absent")
    assert "the build may generate it" in raised.value.hint
