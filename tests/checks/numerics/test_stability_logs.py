from support import project

from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.views.stability import files
from valhalla_audit.pipeline.audit import run_audit


def logs(folder, sketch, **request):
    with project(folder, sketch, **request) as opened:
        return [data.decode() for _, data in files(ViewContext(run_audit(opened), opened.plan, opened.snapshot))]


def test_each_narrowing_cast_has_its_types_rounding_and_entries(tmp_path):
    sketch = """
    --- kernel.cpp
    constexpr int kNearest = 1;
    template <typename T> struct Graph { using Out = Bind<Vec::Cast<T, float, kNearest>, In>; };
    template <typename T> void Store(LocalTensor<T> y, LocalTensor<float> x) {
      Cast(x, y, RoundMode::CAST_NONE, 8);
      Cast(y, x, RoundMode::CAST_ROUND, 8);
    }
    __global__ void run(LocalTensor<half> y, LocalTensor<float> x) { Store(y, x); Schedule<Graph<bfloat16_t>::Out> s; }
    half scalar(double x) { half one = 1.0; return x > 0 ? half(x) : one; }
    --- net.py
    def narrow(x):
        return x.astype("float16")
    """
    trace, *_ = logs(tmp_path, sketch, templates=("cann-ops",), entries=("run",))
    head, graph, store, scalar, python = trace.split("\n\n")
    assert "not the record of a run" in head
    assert "float32 -> bfloat16, rounding CAST_RINT" in graph
    assert store.splitlines() == [
        "kernel.cpp:5  in Store",
        "    Cast(y, x, RoundMode::CAST_ROUND, 8);",
        "    float32 -> float16, rounding CAST_ROUND",
        "    types given by run (kernel.cpp:7)",
        "    reached from run (traced entries; no path from a public API is known)",
    ]
    assert "float64 -> float16, rounding not stated\n    no path from a public API is known" in scalar
    assert "? -> float16" in python


def test_empty_logs_say_why(tmp_path):
    trace, log = logs(tmp_path, "--- a.py\n")
    assert "no template in the plan names a 16-bit type" in trace
    assert "no template in the plan describes loss scaling" in log
    assert "no cast to a 16-bit type was found" in logs(tmp_path, "--- a.py\n", templates=("numerics",))[0]


def test_a_stage_keeps_the_paths_to_what_it_goes_through_and_names_its_gaps(tmp_path):
    sketch = """
    --- valhalla.toml
    [[numerics.overflow]]
    id = "check"
    text = "Gradients are checked"
    entry = "amp.step"
    through = ["is_finite", "halve"]
    [[numerics.overflow]]
    id = "gone"
    text = "An older stage"
    entry = "amp.removed"
    through = ["x"]
    --- amp.py
    import kernels
    def step():
        log()
        check()
    def log(): ...
    def check():
        kernels.is_finite()
        kernels.other()
    --- kernels.py
    def is_finite(): ...
    def other(): ...
    """
    _, first, second = logs(tmp_path, sketch)[1].split("\n\n")
    assert first.splitlines() == [
        "== Gradients are checked",
        "amp.step [python]  amp.py:2",
        "  amp.check [python]  amp.py:6  <- amp.py:4",
        "    kernels.is_finite [python]  kernels.py:1  <- amp.py:7",
        "gap, from amp.step: no path was found to halve",
    ]
    assert "no definitions have this name" in second
