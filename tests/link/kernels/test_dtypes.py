"""The element types that a kernel is instantiated for."""

import json

import pytest
from support import run, trace
from witnessing import witnessed_audit

from valhalla_audit.pack.tables import read_table

KERNEL = """
--- fill.cu
#include <torch/extension.h>
template <typename T> __global__ void fill(T *out) {}
"""
LAUNCH = "[&] { fill<scalar_t><<<1, 1>>>(nullptr); }"
OWN_SWITCH = """
#define CASE(tag, type, ...) case tag: { using element = type; __VA_ARGS__(); break; }
#define BY_TYPE(of, ...) switch (of) { CASE(0, __half, __VA_ARGS__) CASE(1, __nv_bfloat16, __VA_ARGS__) }
"""


def dtypes(chain):
    return {node.name: " ".join(node.dtypes) for node in chain.nodes if node.role == "kernel"}


@pytest.mark.parametrize(
    ("before", "body", "expected"),
    [
        ("", "fill<__half><<<1, 1>>>(nullptr);", "float16"),
        ("", "fill<float><<<1, 1>>>(nullptr); fill<int64_t><<<1, 1>>>(nullptr);", "float32 int64"),
        ("", "using wide = double; fill<wide><<<1, 1>>>(nullptr);", "float64"),
        ("", "fill<Opaque><<<1, 1>>>(nullptr);", ""),
        ("", f'AT_DISPATCH_FLOATING_TYPES(type, "fill", {LAUNCH});', "float32 float64"),
        ("", f'AT_DISPATCH_FLOATING_TYPES_AND_HALF(type, "fill", {LAUNCH});', "float16 float32 float64"),
        ("", f'AT_DISPATCH_FLOATING_TYPES_AND(at::kBFloat16, type, "fill", {LAUNCH});', "bfloat16 float32 float64"),
        ("", f'AT_DISPATCH_REDUCED_FLOATING_TYPES(type, "fill", {LAUNCH});', "bfloat16 float16"),
        ("", f'AT_DISPATCH_INTEGRAL_TYPES(type, "fill", {LAUNCH});', "int16 int32 int64 int8 uint8"),
        ("", f'AT_DISPATCH_SWITCH(type, "fill", AT_DISPATCH_CASE(at::ScalarType::Half, {LAUNCH}));', "float16"),
        ("", 'AT_DISPATCH_FLOATING_TYPES(type, "fill", [&] { fill<int><<<1, 1>>>(nullptr); });', "int32"),
        (OWN_SWITCH, "BY_TYPE(type, [&] { fill<element><<<1, 1>>>(nullptr); });", "bfloat16 float16"),
        (
            "template <typename T> void go() { fill<T><<<1, 1>>>(nullptr); }\nvoid decoy() { go<double>(); }",
            "go<float>(); go<at::Half>();",
            "float16 float32",
        ),
        (
            "template <typename T> struct Tag { using type = T; };\n"
            "template <typename F> void by_type(F use) { use(Tag<float>{}); use(Tag<int8_t>{}); }",
            "by_type([&](auto tag) { using T = typename decltype(tag)::type; fill<T><<<1, 1>>>(nullptr); });",
            "float32 int8",
        ),
    ],
)
def test_a_trace_has_the_types_of_its_own_launches(tmp_path, before, body, expected):
    chain = trace(tmp_path, f"{KERNEL}{before}\nvoid start(int type) {{ {body} }}\n", "start")
    assert dtypes(chain) == {"fill": expected}
    assert [stop.name for stop in chain.stops if stop.name.startswith("AT_")] == []


def test_a_template_may_add_types_and_switches(tmp_path):
    sketch = f"""{KERNEL}
void start(int type) {{ FOR_SMALL(type, [&] {{ fill<small><<<1, 1>>>(nullptr); }}); fill<nibble><<<1, 1>>>(nullptr); }}
--- valhalla.toml
[[dtype]]
id = "int4"
names = ["nibble"]
[[dtype_switch]]
names = ["FOR_SMALL"]
dtypes = ["int8", "uint8"]
binds = "small"
"""
    assert dtypes(trace(tmp_path, sketch, "start")) == {"fill": "int4 int8 uint8"}


def test_the_tree_the_json_and_the_table_show_them(tmp_path):
    sketch = f"""{KERNEL}
void fill_gpu(int type) {{ AT_DISPATCH_REDUCED_FLOATING_TYPES(type, "fill", {LAUNCH}); }}
void unused() {{ fill<double><<<1, 1>>>(nullptr); }}
TORCH_LIBRARY_IMPL(lab, CUDA, m) {{ m.impl("fill", &fill_gpu); }}
--- lab/__init__.py
import torch
def fill(x): torch.ops.lab.fill(x)
"""
    witnessed_audit(tmp_path, sketch)
    rows = read_table((tmp_path / "pack/evidence/kernel_reach.csv").read_bytes())
    assert {row["kernel"]: (row["backend"], row["dtypes"], row["nearest_api"]) for row in rows} == {
        "fill": ("gpu", "bfloat16 float16 float64", "lab.fill"),
        "fill_gpu": ("gpu", "bfloat16 float16", "lab.fill"),
    }
    command = "trace", "lab.fill", "--source", tmp_path / "tree"
    assert "<bfloat16, float16>" in run(*command).stdout
    nodes = json.loads(run(*command, "--format", "json").stdout)["nodes"]
    assert [node["dtypes"] for node in nodes if node["name"] == "fill"] == [["bfloat16", "float16"]]
