import json

import pytest
from git_checkout import write
from support import audit, files_of, run

from valhalla_audit.flow.ownership import episodes
from valhalla_audit.pack.tables import read_table

TREE = """
    --- valhalla.toml
    [[subject]]
    id = "Array"
    created = ["app.array"]
    allocated = ["Array::Array"]
    released = ["Array::~Array", "Gone"]
    families = ["cuda"]
    --- app.py
    import core
    def array():
        return core.make()
    --- core.cc
    #include <pybind11/pybind11.h>
    void reserve(void **out, int count) { cudaMalloc(out, count * 4); }
    struct Array {
      Array() { reserve(&data_, 8); }
      ~Array() { cudaFree(data_); }
      void *data_;
    };
    Array *make() { return new Array(); }
    int scratch(int fails) {
      char *text = (char *)malloc(16);
      if (fails) return 1;
      free(text);
      return 0;
    }
    void kept() { malloc(1); }  // valhalla: waive memory-leak -- once, at start-up
    PYBIND11_MODULE(core, m) { m.def("make", &make); }
"""


@pytest.fixture
def evidence(tmp_path):
    write(tmp_path / "tree", files_of(TREE))
    assert run("audit", tmp_path / "tree", "-o", tmp_path / "pack").exit_code == 0
    return tmp_path / "pack/evidence"


def test_rows_and_logs(evidence):
    folder = evidence / "memory_lifecycle"
    rows = read_table((folder / "lifecycle.csv").read_bytes())
    assert [(row["line"], row["api"], row["verdict"], row["release_line"], row["owner"]) for row in rows] == [
        ("2", "cudaMalloc", "returned", "5", "Array::data_"),
        ("4", "reserve", "owned", "5", "Array::data_"),
        ("8", "new", "returned", "", ""),
        ("10", "malloc", "leak-on-path", "12", ""),
        ("15", "malloc", "leak", "", ""),
    ]
    assert "  pointer: *out\n  size: count * 4\n" in (folder / "alloc_log.txt").read_text()
    assert "for core.cc:10  malloc in scratch" in (folder / "free_log.txt").read_text()
    assert "Array: app.array -> core.make" in (folder / "create_log.txt").read_text()
    assert "malloc: leak-on-path" in (folder / "lifecycle.dot").read_text()


def test_a_search_that_ends_at_its_limit_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(episodes, "MAX_FRAMES", 1)
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    found = audit(tmp_path / "tree", TREE).lifecycle.episodes
    stopped = [(each.stage, each.steps[0].note) for each in found if each.steps and not each.end]
    assert ("create", "the search ends after 1 functions from app.array") in stopped


def test_a_subject_is_told_as_one_table(evidence):
    rows = read_table((evidence / "memory_lifecycle/subjects.csv").read_bytes())
    assert [(row["stage"], row["end"], row["line"]) for row in rows if row["stage"] != "create"] == [
        ("allocate", "cudaMalloc", "4"),
        ("allocate", "cudaMalloc", "4"),
        ("allocate", "cudaMalloc", "2"),
        ("release", "cudaFree", "5"),
        ("release", "cudaFree", "5"),
        ("release", "", ""),
    ]


def test_a_leak_shows_its_path_and_a_waived_one_stays(evidence):
    leak, waived = json.loads((evidence / "findings.json").read_text())
    assert [(step["line"], step["note"]) for step in leak["steps"]][1:] == [
        (11, "`fails` is true"),
        (11, "the function returns"),
        (11, "`text`, the last pointer to it, goes out of scope"),
    ]
    assert waived["waiver"] == "once, at start-up"


def test_creation_goes_on_past_the_binding_to_the_native_constructor(tmp_path):
    sketch = TREE.replace("app.array", "app.Array").replace("def array():", "def Array():")
    (created,) = (each for each in audit(tmp_path, sketch).lifecycle.episodes if each.stage == "create")
    assert created.end == "Array::Array"
    assert [step.note.split()[-1] for step in created.steps] == ["app.Array", "core.make", "make", "Array::Array"]


def test_a_requirement_can_ask_for_a_subject_s_life(tmp_path):
    asking = '[[requirement]]\n    id = "R"\n    text = "It is freed"\n    subject = "Array"\n    [[subject]]'
    rows = audit(tmp_path, TREE.replace("[[subject]]", asking).replace('"Array::~Array", ', "")).requirements
    assert [(row.python_name, row.native_symbol, row.status) for row in rows] == [
        ("app.array", "core.make", "reached"),
        ("", "cudaMalloc", "reached"),
        ("", "Array: release", "not reached"),
    ]
