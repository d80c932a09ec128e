"""A cleared kernel is told from one that was not read."""

import pytest
from support import audit

SKETCH = """
--- op/op_host/op_def.cpp
struct Op : OpDef {
  Op() { this->Input("x").DataType({ge::DT_FLOAT16, ge::DT_FLOAT, ge::DT_INT32}); }
};
--- op/op_kernel/op.cpp
template <typename T> struct Work {
  void Run(int count) {
    LocalTensor<T> x = queue.template DeQue<T>();
    int last = count * tiling->width - 1;
    BODY
    queue.EnQue(x);
  }
  LocalTensor<float> wide;
  LocalTensor<T> out;
};
extern "C" __global__ void op(GM_ADDR x) { Work<DTYPE_X> work; work.Run(8); }
"""


@pytest.mark.parametrize(
    ("body", "computes_in", "accumulation", "truncation", "reason"),
    [
        ("Cast(wide, x, RoundMode::CAST_NONE, 8); ReduceSum(wide, wide, 8);", "float32", "holds", "holds", "all of"),
        ("Add(out, x, x, 8);", "float16 float32", "holds", "holds", "all of"),
        ("ReduceSum(out, x, 8);", "float16 float32", "violated", "holds", "adds up in float16"),
        ("Add(out, out, x, 8);", "float16 float32", "unknown", "holds", "a caller's loop"),
        ("Blend(out, x, 8);", "", "unknown", "unknown", "Blend was not found"),
        ("Mul(other, other, other, 8);", "", "unknown", "unknown", "the type of `Mul`"),
        ("Schedule<T> plan; plan.Process();", "", "unknown", "unknown", "Schedule::Process"),
    ],
)
def test_a_rule_holds_only_where_all_arithmetic_was_typed(
    tmp_path, body, computes_in, accumulation, truncation, reason
):
    (row,) = audit(tmp_path, SKETCH.replace("BODY", body), templates=("cann-ops",)).stability.kernels
    assert (row.kernel, row.accepts) == ("op", ("DT_INT32", "float16", "float32"))
    assert (" ".join(row.computes_in), row.half_accumulation, row.truncating_cast) == (
        computes_in,
        accumulation,
        truncation,
    )
    assert reason in row.reason
