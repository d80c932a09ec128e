from git_checkout import commit
from msgspec.structs import replace
from small_pack import FILES, small_audit

from valhalla_audit.locate.binary import Binary
from valhalla_audit.model.bindings import Binding
from valhalla_audit.pack.tables import read_table
from valhalla_audit.pipeline import observe as observing


def tables(observations):
    return {name: read_table(data) for observation in observations for name, data in observation.files.items()}


def test_plain_folder_with_no_binary_has_nothing_to_observe(tmp_path):
    context = small_audit(tmp_path / "source")
    result, snapshot = context.result, context.snapshot
    assert observing.observe(result, snapshot) == []


def test_blame_covers_findings_first_and_says_when_it_stops(tmp_path, monkeypatch):
    head = commit(tmp_path / "source", FILES)
    context = small_audit(tmp_path / "source")
    result, snapshot = context.result, context.snapshot
    rows = tables(observing.observe(result, snapshot))["blame.csv"]
    assert [(row["subject"], row["commit"]) for row in rows] == [("entry", head), ("finding", head), ("binding", head)]
    monkeypatch.setattr(observing, "_BLAMED_FILES", 1)
    (bounded,) = observing.observe(result, snapshot)
    assert {row["path"] for row in tables([bounded])["blame.csv"]} == {"core.cc"}
    assert "at most" in bounded.summary


def test_binding_of_another_back_end_is_absent_from_the_build(tmp_path, built_demo):
    context = small_audit(tmp_path / "source")
    result, snapshot = context.result, context.snapshot
    bindings = [
        Binding("run_op", "method", "ember::Executor::RunOp", "pybind11", "glue.cc", 1, "executor.cpp", 16),
        Binding("synchronize", "function", "ember::Synchronize", "pybind11", "glue.cc", 2, "executor.cpp", 11),
    ]
    binary = Binary(built_demo / "ember/_core.so")
    found = tables(observing.observe(replace(result, bindings=bindings), snapshot, [binary]))
    assert [row["in_build"] for row in found["bindings_in_build.csv"]] == ["present", "absent"]
    assert [(row["line"], row["debug_line"]) for row in found["symbols.csv"]] == [("16", "16")]
