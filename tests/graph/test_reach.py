"""What each public API reaches, and which APIs reach each kernel."""

import pytest
from support import audit, trace
from witnessing import witnessed_audit

from valhalla_audit.graph import building, expanding
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.python.interpreter.heap import MAX_COMPUTED_FILLS

FRAMEWORK = """
--- valhalla.toml
[[backend]]
id = "cpu"
labels = ["CPU"]
[[backend]]
id = "gpu"
labels = ["GPU"]
paths = ["*.cu"]

[[registry]]
id = "kernel"
macro = ["KERNEL"]
backend_argument = 0
key = 1
target = 2
runs = ["Launch"]

[[registry]]
id = "gradient"
purpose = "gradient"
macro = ["GRADIENT"]
key = 0
target = 1

[[dispatch]]
call = ["Emit"]
key_is = "value"

[[python.operator]]
base = ["fw.ops.Operator"]
--- base.h
#include <stdlib.h>
void Emit(const char *name);
struct Kernel { virtual void Launch() { Work(); } virtual void Work() {} };
--- add.cc
#include "base.h"
struct AddCpu : Kernel { void Launch() override { char *lost = (char *)malloc(4); } };
KERNEL(CPU, Add, AddCpu);
struct SubCpu : Kernel { void Launch() override {} };
KERNEL(CPU, Sub, SubCpu);
struct NegCpu : Kernel { void Launch() override {} };
KERNEL(CPU, Neg, NegCpu);
struct LoneCpu : Kernel { void Launch() override {} };
KERNEL(CPU, Lone, LoneCpu);
void SubGradient() { Emit("Neg"); }
GRADIENT(Sub, SubGradient);
--- add.cu
#include "base.h"
__global__ void add_all() {}
__global__ void never_launched() {}
struct AddGpu : Kernel { void Launch() override { add_all<<<1, 1>>>(); } };
KERNEL(GPU, Add, AddGpu);
--- glue.cc
#include <pybind11/pybind11.h>
void Run() {}
void Version() {}
PYBIND11_MODULE(_c, m) { m.def("run", &Run); m.def("version", &Version); }
--- fw/__init__.py
from .functions import add
from ._c import version
--- fw/ops.py
from . import _c
class Operator:
    def __call__(self): _c.run()
class Add(Operator): pass
class Sub(Operator): pass
--- fw/functions.py
from . import ops
def _apply(operator): return operator()
def add(): return _apply(ops.Add())
def subtract(): return _apply(ops.Sub())
def plain(text): return len(text)
def vague(thing): return thing.compute()
--- scripts/release.py
import fw
def main(): fw.add()
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return audit(tmp_path_factory.mktemp("framework"), FRAMEWORK)


def rows(result):
    return {row.python_name: row for row in result.reach.apis}


def test_an_api_reaches_its_own_operators_through_a_function_that_others_share(result):
    add, subtract = rows(result)["fw.add"], rows(result)["fw.functions.subtract"]
    assert (add.operators, add.bindings, add.backends, add.kernels) == (("Add",), ("fw._c.run",), ("cpu", "gpu"), 3)
    assert (subtract.operators, subtract.backends, subtract.kernels) == (("Sub",), ("cpu",), 1)
    assert add.aliases == ("fw.functions.add",)


def test_python_means_that_no_stop_could_hide_anything(result):
    names = ["fw.add", "fw.version", "fw.functions.plain", "fw.functions.vague"]
    assert [(rows(result)[name].status, rows(result)[name].stops) for name in names] == [
        ("kernel", 0), ("native", 0), ("python", 0), ("unknown", 1),
    ]  # fmt: skip


def test_each_kernel_has_its_apis_or_the_reason_for_none(result):
    found = {row.kernel: (row.backend, row.apis, row.nearest_api or row.reason) for row in result.reach.kernels}
    assert found == {
        "AddCpu::Launch": ("cpu", 2, "fw.ops.Add"),
        "AddGpu::Launch": ("gpu", 2, "fw.ops.Add"),
        "add_all": ("gpu", 2, "fw.ops.Add"),
        "SubCpu::Launch": ("cpu", 2, "fw.ops.Sub"),
        "NegCpu::Launch": ("cpu", 0, "only the gradients of reached operators lead to it"),
        "LoneCpu::Launch": ("cpu", 0, "no public API is seen to run an operator that leads to it"),
        "never_launched": ("gpu", 0, "no call or launch of it was found"),
    }


def test_a_finding_names_the_apis_that_reach_it(result):
    (leak,) = (each for each in result.findings if each.verdict == "violated")
    assert (leak.apis, leak.api_count) == (("fw.ops.Add", "fw.add"), 2)


def test_the_apis_that_best_show_the_kernels_are_drawn_first(result):
    entries = [chain.entry for chain in result.chains]
    assert entries[:2] == ["fw.ops.Add", "fw.ops.Sub"]
    assert not [entry for entry in entries if not entry.startswith("fw.")]


def test_each_edge_stands_once_however_many_contexts_take_it(result):
    paths = result.reach.paths
    assert len(set(paths.edges)) == len(paths.edges) < sum(len(each.edges) for each in paths.contexts)


def test_a_path_that_no_build_compiles_reaches_nothing(tmp_path):
    sketch = """
    --- m.cu
    #include <pybind11/pybind11.h>
    __global__ void slow() {}
    __global__ void fast() {}
    void Choose() {
    #ifdef FAST
      fast<<<1, 1>>>();
    #else
      slow<<<1, 1>>>();
    #endif
    }
    PYBIND11_MODULE(quick, m) {
    #ifdef FAST
      m.def("go", &Choose);
    #endif
    }
    """
    reach = audit(tmp_path, sketch).reach
    assert [(row.python_name, row.kernels, row.backends) for row in reach.apis] == [("quick.go", 1, ("cuda",))]
    assert [(row.kernel, row.reason) for row in reach.kernels] == [
        ("slow", "no build compiles a whole path to it"), ("fast", ""),
    ]  # fmt: skip


def test_closures_that_wrap_each_other_without_end_are_read(tmp_path):
    sketch = """
    --- pkg/__init__.py
    def wrap(f):
        def inner(x): return wrap(inner)(f(x))
        return inner
    def one(x): return x
    def start(x): return wrap(one)(x)
    """
    assert rows(audit(tmp_path, sketch))["pkg.start"].status in ("python", "unknown")


def test_a_context_past_the_limit_is_a_stop_and_never_a_clean_status(tmp_path, monkeypatch):
    for module in (building, expanding):
        monkeypatch.setattr(module, "MAX_CONTEXTS", 0)
    sketch = "--- pkg/__init__.py\ndef _inner(): pass\ndef outer(): _inner()\n"
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    assert rows(audit(tmp_path / "tree", sketch))["pkg.outer"].status == "unknown"


def test_a_fault_in_reading_one_function_is_a_stop_there(tmp_path, monkeypatch):
    monkeypatch.delenv("VALHALLA_TRACEBACK", raising=False)
    monkeypatch.setattr(CppResolver, "expanded", lambda self, frame: 1 / 0)
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    (stop,) = trace(tmp_path / "tree", "--- a.cc\nvoid f() {}\n", "f").stops
    assert (stop.reason, stop.detail) == ("budget", "Valhalla failed to read it (ZeroDivisionError)")


def test_a_method_of_a_base_is_read_again_only_for_a_subclass_that_it_can_tell_apart(tmp_path):
    sketch = """
    --- app.py
    class Base:
        def log(self): return self.label()
        def label(self): return 1
    class Plain(Base): pass
    class Loud(Base):
        def label(self): return shout()
    def shout(): pass
    def quiet(): Plain().log()
    def loud(): Loud().log()
    """
    assert "app.shout" in [node.name for node in trace(tmp_path, sketch, "app.loud").nodes]
    assert "app.shout" not in [node.name for node in trace(tmp_path, sketch, "app.quiet").nodes]


def test_the_callers_of_a_method_are_found_through_a_template(tmp_path):
    sketch = """
    --- a.cc
    struct K { void go() {} };
    template <class T> void run(T &t) { t.go(); }
    void top() { K k; run(k); }
    """
    assert [node.name for node in trace(tmp_path, sketch, "K::go", callers=True).nodes] == ["K::go", "run", "top"]


@pytest.mark.parametrize(("writes", "is_followed"), [(3, True), (MAX_COMPUTED_FILLS + 1, False)])
def test_a_table_with_too_many_computed_items_is_a_stop(tmp_path, writes, is_followed):
    fills = "".join(f"    table['k{n}'] = chosen\n" for n in range(writes))
    code = f"def target(): pass\ndef main():\n    table = {{}}\n    chosen = target\n{fills}    table['k0']()\n"
    chain = trace(tmp_path, f"--- app.py\n{code}", "app.main")
    assert ("app.target" in [node.name for node in chain.nodes]) is is_followed
    assert bool(chain.stops) is not is_followed


def test_a_name_that_all_leaves_out_is_public_where_it_is_at_home(tmp_path):
    sketch = """
--- kit/__init__.py
from . import masked
--- kit/helpers.py
def _check(): pass
def borrowed(): pass
--- kit/masked/__init__.py
from ._ops import amax, listed
from kit.helpers import borrowed
__all__ = ["listed"]
def own(): pass
--- kit/masked/_ops.py
def amax(): pass
def listed(): pass
"""
    rows = witnessed_audit(tmp_path, sketch).reach.apis
    assert {name for row in rows for name in (row.python_name, *row.aliases)} == {
        "kit.masked.amax",
        "kit.masked.listed",
        "kit.masked.own",
        "kit.helpers.borrowed",
    }


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ('python = ["fw.add"]', {"AddCpu::Launch", "AddGpu::Launch", "add_all"}),
        ('python = ["fw.add"]\nbackend = "cpu"', {"AddCpu::Launch"}),
        ('python = ["fw.functions.subtract"]\nbackward = true', {"NegCpu::Launch"}),
        ('python = ["fw.functions.subtract"]\nbackward = true\nnative = ["*Cpu::Launch"]', {"NegCpu::Launch"}),
        ('python = ["fw.version"]', {"Version"}),
    ],
)
def test_a_requirement_s_rows_are_what_carries_it(tmp_path, keys, expected):
    table = f'[[requirement]]\nid = "R"\ntext = "It runs"\n{keys}\n--- base.h'
    rows = audit(tmp_path, FRAMEWORK.replace("--- base.h", table)).requirements
    assert {(row.native_symbol, row.status) for row in rows} == {(name, "reached") for name in expected}
