"""What each pass matches and makes."""

from witnessing import witnessed_audit

PASSES = """
--- mindspore/ops/primitive.py
--- ccsrc/names.h
constexpr auto kFusedOpName = "Fused";
constexpr auto kCastOpName = "Cast";
GVAR_DEF(PrimitivePtr, kPrimAdd, std::make_shared<Primitive>("Add"));
GVAR_DEF(PrimitivePtr, kPrimRelu, std::make_shared<Primitive>("Relu"));
--- ccsrc/one.cc
#include "names.h"
struct AddRelu { BaseRef DefinePattern(); };
Node Build() { return NewValueNode(std::make_shared<Primitive>(kFusedOpName)); }
BaseRef AddRelu::DefinePattern() { return VectorRef({kPrimRelu, VectorRef({kPrimAdd})}); }
--- ccsrc/two.cc
#include "names.h"
Node Shared() { return NewValueNode(std::make_shared<Primitive>(kFusedOpName)); }
struct Widen {
  BaseRef DefinePattern() { return VectorRef({kPrimAdd}); }
  Node Process() { auto made = std::make_shared<Primitive>(kCastOpName); return NewValueNode(made); }
};
struct Drop { BaseRef DefinePattern() { return VectorRef({kPrimRelu}); } };
"""


def test_a_pass_makes_what_its_own_code_puts_into_the_graph(tmp_path):
    assert {(row.name, row.role, row.operator) for row in witnessed_audit(tmp_path, PASSES).rewrites} == {
        ("AddRelu", "matches", "Add"),
        ("AddRelu", "matches", "Relu"),
        ("AddRelu", "makes", "Fused"),
        ("Widen", "matches", "Add"),
        ("Widen", "makes", "Cast"),
        ("Drop", "matches", "Relu"),
    }


def test_a_requirement_can_ask_for_the_passes_that_look_for_its_operators(tmp_path):
    asking = """--- valhalla.toml
[[requirement]]
id = "R"
text = "It may be fused"
python = ["app.run"]
passes = true
--- app.py
from mindspore.ops.primitive import Primitive
class Relu(Primitive): ...
def run(x): return Relu()(x)
--- ccsrc/relu.cc
struct ReluKernel { bool Launch() { return true; } };
MS_KERNEL_FACTORY_REG(NativeCpuKernelMod, Relu, ReluKernel);
"""
    sketch = PASSES.replace("primitive.py\n", "primitive.py\nclass Primitive: ...\n") + asking
    rows = [row for row in witnessed_audit(tmp_path, sketch).requirements if row.requirement == "R"]
    assert {(row.native_symbol, row.status) for row in rows} == {("AddRelu", "reached"), ("Drop", "reached")}
