"""Several trees as one: `--with`."""

import json
import shutil

import pytest
from git_checkout import commit, write
from support import edges, files_of, run

import valhalla_audit
from valhalla_audit.pack.tables import read_table

FRAMEWORK = """
--- setup.py
from setuptools import Extension
Extension("frame._core", ["core.cc"])
--- frame/__init__.py
from frame._core import add, grow, idle
--- core.cc
#include <pybind11/pybind11.h>
int Add(void *x) {
  char *lost = new char[4];
  return aclnnAdd(x, 0, x, x);
}
double Grow(double x) { return exp(x) + Clamp(x) + hidden(x); }
int Idle() { return 0; }
PYBIND11_MODULE(_core, m) {
  m.def("add", &Add);
  m.def("grow", &Grow);
  m.def("idle", &Idle);
}
"""
OPERATORS = """
--- add/op_api/aclnn_add.h
extern "C" int aclnnAddGetWorkspaceSize(void *x);
extern "C" int aclnnAdd(void *workspace, int size, void *executor, void *stream);
inline double Clamp(double x) { return x; }
--- add/op_api/aclnn_add.cpp
#include "aclnn_add.h"
int aclnnAddGetWorkspaceSize(void *x) {
  return ADD_TO_LAUNCHER_LIST_AICORE(Add, OP_INPUT(x), OP_OUTPUT(x));
}
int aclnnAdd(void *workspace, int size, void *executor, void *stream) {
  return CommonOpExecutorRun(workspace, size, executor, stream);
}
extern "C" double hidden(double x) { char *lost = new char[4]; return x; }
--- add/op_host/add_tiling.cpp
int TileAdd(Context *context) { return 0; }
IMPL_OP_OPTILING(Add).Tiling(TileAdd);
--- add/op_kernel/add.cpp
extern "C" __global__ __aicore__ void add(GM_ADDR x) {}
--- exp/op_kernel/exp.h
extern "C" __global__ __aicore__ void exp(GM_ADDR x) {}
"""
KERNEL = "@ops/add/op_kernel/add.cpp"


@pytest.fixture
def trees(tmp_path):
    commit(tmp_path / "frame", files_of(FRAMEWORK))
    commit(tmp_path / "ops", files_of(OPERATORS))
    return tmp_path / "frame", tmp_path / "ops"


@pytest.fixture
def pack(trees, tmp_path):
    assert run("audit", trees[0], "--with", trees[1], "-o", tmp_path / "pack").exit_code == 0
    return tmp_path / "pack"


def table(pack, name):
    return read_table((pack / "evidence" / name).read_bytes())


def test_a_chain_goes_on_through_tiling_to_the_kernel(trees):
    chain = valhalla_audit.trace("frame.add", trees[0], mounts=[trees[1]])
    assert edges(chain)["Add", "aclnnAdd"].path == "core.cc"
    assert ("aclnnAdd", "aclnnAddGetWorkspaceSize") in edges(chain)
    assert "TileAdd" in {node.name for node in chain.nodes}
    assert [(node.path, node.backend) for node in chain.nodes if node.role == "kernel"] == [(KERNEL, "ascend")]
    assert "aclnnAdd" not in {stop.name for stop in chain.stops}


def test_a_shared_short_name_joins_nothing(trees):
    chain = valhalla_audit.trace("frame.grow", trees[0], mounts=trees[1])
    assert not any(node.path.startswith("@") for node in chain.nodes)
    assert {"exp", "Clamp", "hidden"} <= {stop.name for stop in chain.stops}


def test_names_and_places_of_a_mount_can_be_asked_about(trees):
    source, mounts = trees[0], [trees[1]]
    assert valhalla_audit.trace("TileAdd", source, mounts=mounts).nodes[0].path == "@ops/add/op_host/add_tiling.cpp"
    assert valhalla_audit.trace("frame.add", source, to=f"{KERNEL}:1", mounts=mounts).nodes[-1].path == KERNEL
    callers = valhalla_audit.trace(f"{KERNEL}:1", source, callers=True, mounts=mounts)
    assert {"aclnnAdd", "frame._core.add"} <= {node.name for node in callers.nodes}
    assert "@ops/add/op_host/add_tiling.cpp:1" in run("locate", "TileAdd", "--source", source, "--with", *mounts).stdout


@pytest.mark.parametrize(
    ("target", "apis", "complete"),
    [
        (KERNEL, ["frame.add"], True),
        ("TileAdd", ["frame.add"], True),
        ("Idle", ["frame.idle"], True),
        ("@ops/exp", [], False),
    ],
)
def test_impact_spreads_from_a_mount(trees, target, apis, complete):
    found = json.loads(run("impact", target, "--source", trees[0], "--with", trees[1], "--format", "json").stdout)
    assert ([api["name"] for api in found["apis"]], found["complete"]) == (apis, complete)


def test_an_edit_in_a_mount_is_seen(trees):
    assert any(node.role == "kernel" for node in valhalla_audit.trace("frame.add", trees[0], mounts=trees[1:]).nodes)
    (trees[1] / "add/op_kernel/add.cpp").unlink()
    assert not any(n.role == "kernel" for n in valhalla_audit.trace("frame.add", trees[0], mounts=trees[1:]).nodes)
    assert not any(node.path.startswith("@") for node in valhalla_audit.trace("frame.add", trees[0]).nodes)


def test_mounting_changes_no_finding(trees):
    alone, joined = valhalla_audit.audit(trees[0]), valhalla_audit.audit(trees[0], mounts=trees[1:])
    assert [each.path for each in alone.findings] == ["core.cc"]
    assert (joined.findings, joined.lifecycle, joined.coverage) == (alone.findings, alone.lifecycle, alone.coverage)


def test_the_pack_records_each_tree_and_verifies(trees, pack):
    (mount,) = json.loads((pack / "manifest.json").read_text())["mounts"]
    assert (mount["name"], len(mount["commit"])) == ("ops", 40)
    assert str(trees[1].parent) not in (pack / "manifest.json").read_text()
    (crossing,) = table(pack, "mounts/crossings.csv")
    assert (crossing["name"], crossing["caller"], crossing["kernels"]) == ("aclnnAdd", "Add", "1")
    assert [(row["path"], row["nearest_api"]) for row in table(pack, "kernel_reach.csv")] == [(KERNEL, "frame.add")]
    assert table(pack, "unwitnessed.csv") == []
    assert valhalla_audit.verify(pack, trees[0], mounts=trees[1:]).ok


def test_verify_says_what_it_could_not_check_without_a_tree(trees, pack):
    result = run("verify", pack, "--source", trees[0])
    assert result.exit_code == 3
    assert "--with DIR for ops" in result.stdout
    assert f"{KERNEL}: 1 anchor not checked" in result.stdout


def test_a_copy_under_another_name_is_known_by_its_commit(trees, pack):
    copy = shutil.copytree(trees[1], trees[1].with_name("clone"))
    assert valhalla_audit.verify(pack, trees[0], mounts=[copy]).ok
    assert run("verify", pack, "--source", trees[0], "--with", trees[0]).exit_code == 2


def test_an_edited_mount_fails_and_drifts(trees, pack):
    write(trees[1], {"add/op_kernel/add.cpp": "\n" + files_of(OPERATORS)["add/op_kernel/add.cpp"]})
    assert valhalla_audit.verify(pack, trees[0], mounts=trees[1:]).verdict == "failed"
    drift = valhalla_audit.verify(pack, trees[0], mounts=trees[1:], drift=True).drift
    assert [(each.new_path, each.new_line) for each in drift.anchors if each.status != "unchanged"] == [(KERNEL, 2)]
    assert "@ops/ is not compared" in " ".join(valhalla_audit.verify(pack, trees[0], drift=True).notes)


def test_embedded_sources_cover_each_tree(trees, tmp_path):
    assert run("audit", trees[0], "--with", trees[1], "--embed-sources", "-o", tmp_path / "pack").exit_code == 0
    assert valhalla_audit.verify(tmp_path / "pack").levels[2].status == "passed"


def test_the_settings_mount_a_tree_and_an_option_says_where_it_is(trees):
    write(trees[0], {"valhalla.toml": 'with = ["../ops"]\n'})
    assert valhalla_audit.trace("frame.add", trees[0], to="TileAdd").nodes[-1].name == "TileAdd"
    moved = shutil.move(trees[1], trees[1].parent / "elsewhere" / "ops")
    assert run("trace", "frame.add", "--source", trees[0]).exit_code == 2
    assert run("trace", "TileAdd", "--source", trees[0], "--with", moved).exit_code == 0


@pytest.mark.parametrize(
    ("folders", "said"),
    [
        (["absent"], "no such folder"),
        (["ops", "ops"], "two mounts are named 'ops'"),
        (["ops", "link"], "already read as @ops/"),
        (["frame"], "already read as the source"),
        (["empty"], "no Python"),
    ],
)
def test_a_missing_or_doubled_mount_is_refused(trees, tmp_path, folders, said):
    (tmp_path / "link").symlink_to(trees[1])
    (tmp_path / "empty").mkdir()
    result = run("trace", "Add", "--source", trees[0], *(f"--with={tmp_path / each}" for each in folders))
    assert (result.exit_code, said in str(result.exception)) == (2, True)


def test_the_settings_cannot_name_a_folder_of_one_machine(trees):
    write(trees[0], {"valhalla.toml": f'with = ["{trees[1]}"]\n'})
    assert run("trace", "Add", "--source", trees[0]).exit_code == 2


EXTENSION = """
--- setup.py
from setuptools import Extension
Extension("ext._C", ["ext.cpp"])
--- ext/__init__.py
from torch import nn
from torch.nn import activate as go
from ext._C import native
class Net:
    def __init__(self):
        self.layer = nn.Layer()
    def run(self, x):
        return self.layer(x)
def short(x):
    return go(x)
--- ext.cpp
#include <torch/extension.h>
at::Tensor native(at::Tensor x) {
  x.relu();
  c10::Note();
  return at::relu(x);
}
PYBIND11_MODULE(_C, m) { m.def("native", &native); }
"""
TORCH = """
--- valhalla.toml
extends = ["pytorch"]
--- torch/__init__.py
from torch import nn
--- torch/nn/__init__.py
def activate(x): ...
class Layer:
    def __call__(self, x):
        return activate(x)
--- aten/src/ATen/native/native_functions.yaml
- func: relu(Tensor self) -> Tensor
  variants: function, method
  dispatch:
    CPU: relu_cpu
--- aten/src/ATen/native/Activation.cpp
namespace at { namespace native {
Tensor relu_cpu(const Tensor &self) { return ext_helper(self); }
}}
--- c10/Note.h
namespace c10 {
inline void Note() {}
}
"""
HELPERS = """
--- helper.h
int ext_helper(void *x);
--- helper.c
int ext_helper(void *x) { return 0; }
"""


def test_an_extension_goes_on_in_its_framework_and_that_in_a_later_mount(tmp_path):
    source, *mounts = (write(tmp_path / n, files_of(s)) for n, s in (("ext", EXTENSION), ("pt", TORCH), ("c", HELPERS)))
    result = valhalla_audit.audit(source, tmp_path / "pack", mounts=mounts)
    assert {(each.name, each.target) for each in result.crossings} == {
        ("at::Tensor::relu", "aten::relu"),
        ("at::relu", "aten::relu"),
        ("c10::Note", "c10::Note"),
        ("ext_helper", "ext_helper"),
        ("torch.nn.Layer", "torch.nn.Layer"),
        ("torch.nn.Layer()", "torch.nn.Layer"),
        ("torch.nn.activate", "torch.nn.activate"),
    }
    (native,) = (row for row in result.reach.apis if row.python_name == "ext.native")
    assert (native.status, native.operators, native.backends) == ("kernel", ("aten::relu",), ("cpu",))
    assert table(tmp_path / "pack", "unwitnessed.csv") == []
    assert valhalla_audit.verify(tmp_path / "pack", source, mounts=mounts[::-1]).ok


OPERATOR_CALLS = """
--- ext/__init__.py
import torch
aten = torch.ops.aten
act = torch.ops.aten.relu
def plain(x):
    return torch.ops.aten.relu(x)
def overload(x):
    return aten.relu.default(x)
def alias(x):
    return act(x)
def elsewhere(x):
    return torch.ops.other.ext_helper(x)
"""


def test_an_operator_is_joined_by_its_whole_key(tmp_path):
    trees = (("ext", OPERATOR_CALLS), ("pt", TORCH), ("c", HELPERS))
    source, *mounts = (write(tmp_path / name, files_of(sketch)) for name, sketch in trees)
    result = valhalla_audit.audit(source, tmp_path / "pack", mounts=mounts)
    assert {row.python_name: row.operators for row in result.reach.apis if row.status == "kernel"} == {
        f"ext.{name}": ("aten::relu",) for name in ("plain", "overload", "alias")
    }
    assert "ext.elsewhere" not in {each.caller for each in result.crossings}
    assert table(tmp_path / "pack", "unwitnessed.csv") == []
    assert valhalla_audit.verify(tmp_path / "pack", source, mounts=mounts).ok
