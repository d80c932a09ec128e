import json

import pytest
from git_checkout import write
from support import run

from valhalla_audit.cite.checker import check, read_document
from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline.project import open_project

TREE = {
    "src/pool.h": """\
#include "gen/pool.pb.h"
#define SLAB_PAGE_SIZE 4096
namespace slab {
class Allocator {
 public:
  void Reset();
};
class MemoryPool : public Allocator {
 public:
  void *Acquire(int size);
  void Release(void *block);
 private:
  void *GrowArena(int size);
  int live_blocks_;
};
void UseDevice();
class Stream : public vendor::Queue {};
}
""",
    "src/pool.cc": """\
#include "pool.h"
namespace slab {
// OldAllocator used to live here.
void *MemoryPool::Acquire(int size) {
  return GrowArena(size);
}

void *MemoryPool::GrowArena(int size) {
#ifdef SLAB_ENABLE_NPU
  return deviceMalloc(size);
#endif
}
void MemoryPool::Release(void *block) { live_blocks_--; }
void OpenDevice() {}
void CloseDevice() {}
void UseDevice() { OpenDevice(); CloseDevice(); }
void RunHook(void (*hook)()) { hook(); }
}
""",
    "src/module.cc": '#include "pool.h"\nPYBIND11_MODULE(_core, m) { m.def("use_device", &slab::UseDevice); }\n',
    "python/slab/__init__.py": "from . import nn, ops\n",
    "python/slab/ops.py": "class Scale: ...\n",
    "python/slab/nn/__init__.py": "from .layers import Dense\n",
    "python/slab/nn/layers.py": '''\
from slab import _core

class Dense:
    """Once called LinearLayer."""
    def __init__(self):
        self.weight_decay = 0
    def forward(self):
        _core.use_device()
''',
    "src/cpu/op/add.h": "",
    "src/gpu/op/base.h": "",
    "tools/other/lib/common.cc": "int main() {}\n",
    "tests/pool_test.cc": "void CheckPoolGrows() {}\n",
    "docs/old.md": "`InventedByTheDocs`\n",
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write(tmp_path_factory.mktemp("source"), TREE)


@pytest.fixture
def cite(source, tmp_path):
    def cite(text):
        (tmp_path / "review.md").write_text(text, encoding="utf-8")
        with open_project(source) as project:
            return check([read_document(tmp_path / "review.md")], project)

    return cite


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("MemoryPool::Acquire", "src/pool.cc:4"),
        ("slab::MemoryPool::Reset", "src/pool.h:6"),
        ("`MemoryPool::live_blocks_`", "src/pool.h:14"),
        ("SLAB_PAGE_SIZE", "src/pool.h:2"),
        ("SLAB_ENABLE_NPU", "src/pool.cc:9"),
        ("deviceMalloc", "src/pool.cc:10"),
        ("CheckPoolGrows", "tests/pool_test.cc:1"),
        ("slab.nn.Dense", "python/slab/nn/layers.py:3"),
        ("slab._core.use_device", "src/module.cc:2"),
        ("`Dense.weight_decay`", "python/slab/nn/layers.py:6"),
        ("pool.cc", "src/pool.cc:0"),
        ("slab/nn/layers.py:7", "python/slab/nn/layers.py:7"),
        ("src/pool.cc:5 (`MemoryPool::Acquire`)", "src/pool.cc:5"),
    ],
)
def test_what_holds(cite, text, place):
    checked = cite(f"实现见{text}等处")[0]
    assert (checked.verdict, f"{checked.path}:{checked.line}") == ("holds", place)


@pytest.mark.parametrize(
    ("text", "suggestion"),
    [
        ("src/pool.cc:4 (`MemoryPool::GrowArena`)", "src/pool.cc:8"),
        ("src/pool.cc:11-15 (`GrowArena`)", "src/pool.cc:8"),
        ("src/pool.cc:900 defines `GrowArena`", "src/pool.cc:8"),
        ("| src/pool.h:3 | `OpenDevice` |", "src/pool.cc:14"),
        ("src/memory/pool.cc", "src/pool.cc"),
    ],
)
def test_what_has_moved(cite, text, suggestion):
    checked = cite(text)[0]
    assert (checked.verdict, checked.suggestion) == ("moved", suggestion)


@pytest.mark.parametrize(
    ("text", "suggestion"),
    [
        ("MemoryPool::AcquireAll", "MemoryPool::Acquire"),
        ("MemoryPools::Acquire", "MemoryPool::Acquire"),
        ("ENABLE_NPU", "SLAB_ENABLE_NPU"),
        ("MemoryPoolManager", "MemoryPool"),
        ("`GrowArenas`", "GrowArena"),
        ("`InventedByTheDocs`", ""),
        ("slab.nn.Densest", "slab.nn.Dense"),
        ("`nn.Densest`", "nn.Dense"),
        ("slab.nn.Scale", "slab.ops.Scale"),
        ("src/cpu/op/base.h", "src/gpu/op/base.h"),
        ("src/pools.cc", "src/pool.cc"),
        ("src/pool.cc:900", ""),
    ],
)
def test_what_is_absent(cite, text, suggestion):
    checked = cite(text)[0]
    assert (checked.verdict, checked.suggestion) == ("absent", suggestion)


@pytest.mark.parametrize(
    "text",
    [
        "std::unordered_map, `numpy.ndarray`, `os.path.join`, `Py_INCREF`, `ValueError` and `cudaMallocAsync`",
        "JavaScript, PowerPoint and openEuler, e.g. on example.org, v1.2, and/or TCP/IP",
        "`LD_PRELOAD`, and `export SLAB_LOG_LEVEL=1`",
        "`MyCustomPool` in my_pool.cc, /usr/include/stdio.h or `${ROOT}/a.cc`",
        "`OldAllocator` and `LinearLayer`, which only comments have",
        "gen/pool.pb.h",
        "lib/common.cc",
        "`op/` and `hook()`",
        "Stream::Release",
    ],
)
def test_what_the_source_cannot_settle_neither_holds_nor_fails(cite, text):
    assert {checked.verdict for checked in cite(text)} <= {"unknown"}


@pytest.mark.parametrize(
    ("arrow", "verdict"),
    [
        ("MemoryPool::Acquire → GrowArena", "holds"),
        ("MemoryPool::Acquire → deviceMalloc", "holds"),
        ("slab.nn.Dense.forward → OpenDevice", "holds"),
        ("MemoryPool::Release → deviceMalloc", "absent"),
        ("GrowArena → MemoryPool::Acquire", "absent"),
        ("MemoryPool::Acquire → MemoryPool::Nothing", "absent"),
        ("OpenDevice → CloseDevice", "unknown"),
        ("RunHook → OpenDevice", "unknown"),
    ],
)
def test_an_arrow_is_a_claim_about_calls(cite, arrow, verdict):
    assert [checked.verdict for checked in cite(arrow) if checked.text == arrow] == [verdict]


def test_a_return_type_is_not_a_call(cite):
    assert [checked.text for checked in cite("`grow_by(size) -> int`")] == ["grow_by"]


def test_an_arrow_between_classes_claims_no_call(cite):
    assert [checked.text for checked in cite("`MemoryPool` → `Allocator`")] == ["MemoryPool", "Allocator"]


def test_a_link_starts_from_its_document(tmp_path):
    write(tmp_path, {"src/a.cc": "int a;\n", "docs/guide.md": "[one](../src/a.cc) [two](src/a.cc) [up](../../b.md)"})
    with open_project(tmp_path) as project:
        checked = check([read_document(tmp_path / "docs/guide.md")], project)
    assert [each.verdict for each in checked] == ["holds", "moved", "unknown"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
def test_the_command_reads_a_document_as_windows_saves_it(source, tmp_path, encoding):
    (tmp_path / "评审.txt").write_bytes("内存评审\r\n分配函数是MemoryPool::Take。\r\n".encode(encoding))
    done = run("cite", tmp_path / "评审.txt", "--source", source, "--format", "json")
    (checked,) = json.loads(done.stdout)
    assert (done.exit_code, checked["text"], checked["document_line"]) == (1, "MemoryPool::Take", 2)


def test_the_command_passes_when_nothing_is_wrong(source, tmp_path):
    (tmp_path / "a.md").write_text("`GrowArena` uses std::vector.")
    done = run("cite", tmp_path / "a.md", "--source", source)
    assert (done.exit_code, done.stdout.splitlines()[-1]) == (0, "2 citations: 1 hold, 0 moved, 0 absent, 1 unknown")


def test_what_is_no_document_is_refused(tmp_path):
    (tmp_path / "a.docx").write_bytes(b"PK\x03\x04\0\0\0\x01\x02\x03\x04\x05\x06")
    for path in (tmp_path, tmp_path / "none.md", tmp_path / "a.docx"):
        with pytest.raises(InputError):
            read_document(path)
