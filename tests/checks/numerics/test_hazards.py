"""Each sketch marks its findings, and any other finding fails."""

import pytest
from support import marked, project


def check(folder, sketch, template="numerics"):
    with project(folder, sketch, templates=(template,)) as opened:
        found = [f for f in opened.checked.findings if f.verdict == "violated" and f.rule.startswith("numerics.")]
    got = {(f.path, f.line): f"{f.rule.removeprefix('numerics.')} {f.confidence}" for f in found}
    assert got == marked(sketch, "finding")
    return found


def test_a_class_template_is_judged_in_the_types_that_a_kernel_gives_it(tmp_path):
    sketch = """
    --- kernel.cpp
    #include "norm.h"
    __global__ void norm() {
      if (KEY_IS(0)) { Norm<float> op; op.Run(); op.Unused(); } else { Norm<half> op; op.Run(); }
    }
    --- norm.h
    template <typename T> class Norm {
     public:
      void Run();
      void Unused() { LocalTensor<T> x = queue.DeQue<T>(); ReduceSum(x, x, x, 8); }
      static constexpr float eps = 1e-8f;
    };
    #include "norm.inc"
    --- norm.inc
    template <typename U> void Norm<U>::Run() {
      auto x = queue.DeQue<U>();
      ReduceSum(x, x, x, 8);  // finding: half-accumulation high
      Adds(x, x, (U)eps, 8);  // finding: epsilon-underflow high
      Adds(x, x, (U)1e-5f, 8);
      if constexpr (std::is_same_v<U, float>) { ReduceSum(x, x, x, 8); }
      if constexpr (sizeof(U) == 2) { return; }
      SetAtomicAdd<U>();
    }
    """
    [step] = check(tmp_path, sketch, "cann-ops")[0].steps
    assert (step.path, step.line, step.note) == ("kernel.cpp", 3, "Norm<half> is instantiated")


BUILT = """
--- dot/op_host/dot_def.cpp
struct Dot { Dot() { this->Input("x").ParamType(REQUIRED).DataType({ge::DT_FLOAT, ge::%s}); } };
--- dot/op_kernel/dot.cpp
template <typename T> void Add() { SetAtomicAdd<T>(); }  %s
template <typename T> void Keyed() { SetAtomicAdd<T>(); }  %s
__global__ void dot() {
  Add<DTYPE_X>();
  if (KEY_IS(1)) { Keyed<DTYPE_X>(); }
}
"""


def test_the_build_supplies_the_types_that_the_definition_lists(tmp_path):
    marks = ("// finding: half-accumulation high", "// finding: half-accumulation low")
    check(tmp_path, BUILT % ("DT_FLOAT16", *marks), "cann-ops")
    check(tmp_path, BUILT % ("DT_INT32", "", ""), "cann-ops")


def test_only_a_sum_that_the_loop_carries_is_an_accumulation(tmp_path):
    sketch = """
    --- sums.cu
    template <typename T> __global__ void Sums(const T *in, T *out, T *scattered, T *placed, int n) {
      T total = 0;
      float wide = 0;
      for (int i = 0; i < n; ++i) {
        total += in[i];  // finding: half-accumulation high
        wide += in[i];
        out[i] += in[i];
        T fresh = in[i];
        fresh += in[i];
        *out++ += in[i];
        scattered[Next()] += in[i];
        Locate(&n);
        placed[n] += in[i];
        for (int j = 0; j < n; ++j) {
          out[i] = out[i] + in[j];  // finding: half-accumulation high
        }
      }
    }
    template <typename T> void Launch(const T *in, T *out) { Sums<<<1, 1>>>(in, out, out, out, 4); }
    #define INSTANTIATE(T) template void Launch(const T *in, T *out)
    INSTANTIATE(half);
    """
    check(tmp_path, sketch)


def test_a_loop_without_braces_is_read_in_a_type_that_the_project_names(tmp_path):
    sketch = """
    --- valhalla.toml
    [[numerics.type]]
    format = "float16"
    names = ["f16"]
    --- sums.c
    void until(f16 *x) { f16 s = 0; while (*x) s += *x++; }  // finding: half-accumulation high
    void each(f16 *x) { f16 s = 0; for (int i = 0; i < 9; i++) s += x[i]; }  // finding: half-accumulation high
    """
    check(tmp_path, sketch)


def test_specialisations_and_traits_take_the_place_of_the_primary(tmp_path):
    sketch = """
    --- sums.cpp
    template <typename T> struct Wide { using type = T; };
    template <> struct Wide<half> { using type = float; };
    template <typename T> T Traited(T *in) { typename Wide<T>::type s = 0; while (*in) s += *in++; return s; }
    template <typename T> T Special(T *in) { T s = 0; while (*in) s += *in++; return s; }
    template <> half Special<half>(half *in) { float s = 0; while (*in) s += *in++; return s; }
    template <typename T> T Tabled(T *in) { T s = 0; while (*in) s += *in++; }  // finding: half-accumulation high
    template <typename T> T Twin(T *in) { T s = 0; while (*in) s += *in++; return s; }
    half Twin(__half *in) { return 0; }
    half use(half *in) { return Twin(in) + Traited(in) + Special(in); }
    Function table[] = {&Tabled<half>};
    """
    check(tmp_path, sketch)


def test_a_type_switch_runs_its_lambda_with_the_types_that_it_names(tmp_path):
    sketch = """
    --- sums.cpp
    void sums() {
      AT_DISPATCH_FLOATING_TYPES(type, "a", [&] { scalar_t s = 0; for (auto x : xs) s += x; });
      AT_DISPATCH_FLOATING_TYPES_AND(kBFloat16, type, "b", [&] {
        scalar_t s = 0;
        for (auto x : xs) s += x;  // finding: half-accumulation high
      });
    }
    """
    assert "bfloat16" in check(tmp_path, sketch, "pytorch")[0].message


@pytest.mark.parametrize(
    ("body", "finding"),
    [
        ("Exp(y, x, n); Muls(y, y, (half)0.5, n);", "unbounded-exp high"),
        ("Exp(y, x, n); out.EnQue(y);", "unbounded-exp medium"),
        ("Abs(x, x, n); Muls(x, x, (half)-1, n); Exp(x, x, n); Ln(x, x, n);", ""),
        ("Mins(x, x, (half)9, n); Exp(x, x, n); Ln(x, x, n);", ""),
        ("Sub(x, x, largest, n); Exp(x, x, n); Ln(x, x, n);", ""),
        ("Exp(y, x, n); Adds(y, y, (half)1, n); Reciprocal(y, y, n); out.EnQue(y);", ""),
        ("Exp(y, x, n); Ln(y, y, n); Select(y, mask, x, y);", ""),
        ("Clamp(x); Exp(y, x, n); Ln(y, y, n);", ""),
        ("Cast(y, wide, RoundMode::CAST_TRUNC, n);", "truncating-cast high"),
        ("Reg::Cast<half, float, cutting>(y, wide, mask);", "truncating-cast high"),
        ("Cast(y, wide, RoundMode::CAST_RINT, n);", ""),
        ("Cast(whole, wide, RoundMode::CAST_TRUNC, n);", ""),
        ("Floor(wide, wide, n); Cast(y, wide, RoundMode::CAST_FLOOR, n);", ""),
        ("Cast(y, wide, RoundMode::CAST_TRUNC, n); Cast(whole, y, RoundMode::CAST_TRUNC, n);", ""),
        ("while (n--) { Add(y, y, x, 8); }", "half-accumulation high"),
        ("while (n--) { Mul(y, x, x, 8); Add(y, y, x, 8); }", ""),
        ("while (n--) { Add(y[n], y[n], x, 8); }", ""),
    ],
)
def test_vector_calls_write_their_first_argument(tmp_path, body, finding):
    sketch = f"""
    --- kernel.cpp
    constexpr CastTrait cutting = {{SatMode::NO_SAT, RoundMode::CAST_TRUNC}};
    void Compute(LocalTensor<half> y, LocalTensor<float> wide, LocalTensor<int8_t> whole, int n) {{
      LocalTensor<half> x = in.DeQue<half>();
      {body}  {"// finding: " * bool(finding)}{finding}
    }}
    """
    check(tmp_path, sketch, "cann-ops")


def test_scalar_exponentials_are_reported_where_infinity_spoils_the_result(tmp_path):
    sketch = """
    --- scalar.cpp
    float softplus(float x) { return log1p(exp(x)); }  // finding: unbounded-exp medium
    float guarded(float x) { return x > 20 ? x : log1p(exp(x)); }
    float sigmoid(float x) { return 1 / (1 + exp(-x)); }
    float ratio(float x) { float e = exp(x); return e / (1 + e); }  // finding: unbounded-exp medium
    float mish(float x) { return x * tanh(log1p(exp(x))); }
    void shifted(float *v, float top) { *(v + 1) = *(v + 1) - top; *v = log(exp(*(v + 1))); }
    float plain(float x) { return exp(x); }
    struct Exp { void run(LocalTensor<half> x) { Exp(x, x, 8); } };
    """
    check(tmp_path, sketch, "cann-ops")


def test_an_epsilon_belongs_inside_the_root_of_a_variance_but_not_of_a_moment(tmp_path):
    sketch = """
    --- norm.cpp
    float outside(float var, float eps) { return 1 / (sqrt(var) + eps); }  // finding: epsilon-outside-root medium
    float inside(float x, float var, float eps) { return x / sqrt(var + eps); }
    void series() { half terms[] = {half(1e-9), half(0.5)}; }
    float step(float m, float v, float eps) { return m / (sqrt(v) + eps); }
    --- norm.py
    import numpy as np
    def outside(x):
        return x / (np.sqrt((x * x).sum()) + 1e-6)  # finding: epsilon-outside-root medium
    def tiny(x):
        return x / (x.astype(np.float16) + 1e-8)  # finding: epsilon-underflow high
    def wide(x):
        return x / (x.astype(np.float32) + 1e-8)
    """
    check(tmp_path, sketch)


def test_a_reduction_that_drops_its_axis_and_meets_its_input(tmp_path):
    sketch = """
    --- layers.py
    import numpy as np
    import ops
    def softmax(x):
        e = np.exp(x - np.max(x, axis=1, keepdims=True))
        total = e.sum(1)  # finding: dropped-axis high
        return e / total
    def last(x):
        return x - x.mean(axis=-1)  # finding: dropped-axis medium
    def safe(x, y, keep):
        a = x - x.mean(axis=0), x - x.mean(), x - x.mean(1, keepdims=keep), y - x.mean(1), x - max(x, 1)
        return x - x.mean(1)[:, None], x - x.mean(1).reshape(-1, 1), x.mean(1) - x.sum(1)
    class Layer:
        def __init__(self):
            self.dropping, self.other = 1, 2
            self.drop = ops.ReduceSum()
            self.keep = ops.ReduceSum(keep_dims=True)
        def construct(self, x):
            kept = x / self.keep(x, 1)
            return x / self.drop(x, 1)  # finding: dropped-axis high
    """
    check(tmp_path, sketch, "mindspore")


def test_finding_nothing_is_not_a_proof(tmp_path):
    with project(tmp_path, "--- a.cpp\nhalf f(half x) { return x; }\n", templates=("numerics",)) as opened:
        assert {finding.verdict for finding in opened.checked.findings} == {"unknown"}


def test_an_edit_to_an_included_header_is_seen_through_the_cache(tmp_path):
    filler = "".join(f"--- m{number}.py\n" for number in range(200))
    sketch = (
        filler
        + '--- eps.h\nconst float eps = %s;\n--- a.cpp\n#include "eps.h"\nhalf f(half x) { return x + half(eps); } %s\n'
    )
    check(tmp_path, sketch % ("1e-3", ""))
    check(tmp_path, sketch % ("1e-9", "// finding: epsilon-underflow high"))
    check(tmp_path, sketch.replace("half(eps)", "half(1)") % ("1e-9", ""))


def test_stochastic_rounding_cuts_on_purpose(tmp_path):
    sketch = """
    --- round.cu
    __device__ half Stochastic(float target) {
      uint8_t noise = curand(&state) >> 24;
      unsigned bits = __float_as_uint(target);
      float step = __uint_as_float((bits & 0xff800000) | (noise << 5)) - __uint_as_float(bits & 0xff800000);
      return __float2half_rz(target + step);
    }
    __device__ half Scaled(float target, float ulp) {
      float share = curand_uniform(&state);
      return __float2half_rz(target + ulp * share);
    }
    __device__ half Dropout(float bias) {
      float kept = curand_uniform(&state) > 0.5f, scale = operand(1);
      return __float2half_rz(bias + scale * kept);  // finding: truncating-cast high
    }
    """
    check(tmp_path, sketch)
