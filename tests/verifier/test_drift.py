import shutil

import pytest
from git_checkout import commit, write
from shelf_project import TREE, audit, edit

from valhalla_audit.verifier import verify
from valhalla_audit.verifier.text import describe

CALL = ("csrc/store.cc", 11)
RESERVE = "static int Reserve(int count) {\n  return count * 2;\n}\n"


@pytest.fixture(params=["with history", "from excerpts alone"])
def newer(source, request):
    if request.param == "from excerpts alone":
        shutil.rmtree(source / ".git")
    return source


def drifted(pack, source):
    """The exit code, what became of the anchors that did not stay, and the entries whose chains broke."""
    outcome = verify(pack, source, drift=True)
    shifts = {
        (s.path, s.line): (s.status, s.new_path, s.new_line) for s in outcome.drift.anchors if s.status != "unchanged"
    }
    return outcome.exit_code, shifts, [chain.entry for chain in outcome.drift.broken_chains]


def test_the_same_source_has_no_drift(pack, newer):
    assert drifted(pack, newer) == (0, {}, [])


def test_moved_lines_say_where_and_break_nothing(pack, newer):
    edit(newer / "csrc/store.cc", "int Grow(", "// one\n// two\nint Grow(")
    code, shifts, broken = drifted(pack, newer)
    assert (code, shifts[CALL], broken) == (0, ("moved", "csrc/store.cc", 13), [])
    assert ("csrc/store.cc", 5) not in shifts


def test_a_renamed_file_is_followed(pack, newer):
    (newer / "csrc/store.cc").rename(newer / "csrc/depot.cc")
    code, shifts, broken = drifted(pack, newer)
    assert (code, shifts[CALL], broken) == (0, ("moved", "csrc/depot.cc", 11), [])


def test_a_function_that_moved_to_a_new_file_is_followed(pack, newer):
    edit(newer / "csrc/store.cc", RESERVE, "")
    write(newer, {"csrc/reserve.h": f"#pragma once\n{RESERVE}"})
    assert drifted(pack, newer)[1]["csrc/store.cc", 5] == ("moved", "csrc/reserve.h", 2)


def test_an_edit_that_keeps_the_call_changes_the_anchor_but_not_the_chain(pack, newer):
    edit(newer / "csrc/store.cc", "Reserve(count);", "Reserve(count + 1);")
    assert drifted(pack, newer) == (1, {CALL: ("changed", *CALL)}, [])


def test_a_call_that_is_commented_out_breaks_the_chain(pack, newer):
    edit(newer / "csrc/store.cc", "return Reserve(count);", "// return Reserve(count);")
    assert drifted(pack, newer) == (1, {CALL: ("changed", *CALL)}, ["shelf.api.stock"])


def test_a_removed_call_is_gone_and_its_chain_is_named(pack, newer):
    edit(newer / "csrc/store.cc", "return Reserve(count);", "throw 1;")
    assert drifted(pack, newer) == (1, {CALL: ("gone", "", 0)}, ["shelf.api.stock"])
    lines = list(describe(verify(pack, newer, drift=True)))
    assert "  gone     csrc/store.cc:11  return Reserve(count);" in lines
    assert lines[-1].startswith("  shelf.api.stock: csrc/store.cc:11, from shelf::Grow to shelf::Reserve")


def test_a_removed_file_takes_its_anchors(pack, newer):
    (newer / "csrc/glue.cc").unlink()
    code, shifts, broken = drifted(pack, newer)
    assert (code, shifts["csrc/glue.cc", 5], broken) == (1, ("gone", "", 0), ["shelf.api.stock"])


def test_with_history_a_twin_that_was_always_there_is_not_taken_for_a_move(source, tmp_path):
    commit(source, {"csrc/store.cc": TREE["csrc/store.cc"] + "int Twin(int count) {\n  return Reserve(count);\n}\n"})
    audit(source, tmp_path / "twins")
    edit(source / "csrc/store.cc", "return Reserve(count);", "throw 1;")
    assert drifted(tmp_path / "twins", source)[1] == {CALL: ("gone", "", 0)}


def test_a_damaged_pack_is_not_compared(pack, source):
    edit(pack / "README.md", "Evidence", "Other")
    outcome = verify(pack, source, drift=True)
    assert (outcome.exit_code, outcome.drift) == (1, None)


def test_without_drift_an_edited_source_shows_the_anchors_and_not_all_that_follows_from_them(pack, source):
    edit(source / "csrc/store.cc", "int Grow(", "// one\nint Grow(")
    outcome = verify(pack, source)
    lines = list(describe(outcome))
    after = lines[next(number for number, line in enumerate(lines) if line.startswith("rerun")) + 1 :]
    assert [line for line in after if not line.startswith("note")] == [
        "  the pack and the source already disagree on the anchors above; --format json lists these too"
    ]
    assert not any(problem.message.startswith("changed: :") for problem in outcome.levels[-1].problems)
