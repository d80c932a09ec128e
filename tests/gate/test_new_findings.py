import pytest
from git_checkout import commit, write
from shelf_project import TREE, append, blocks, edit

from valhalla_audit.gate.decision import decide

LEAK = "int Lose() {\n  void *block = malloc(8);%s\n  return 0;\n}\n"
WAIVER = '[[waiver]]\nrule = "*"\nfunction = "Lose"\nreason = "freed at exit"\n'


@pytest.mark.parametrize("renaming", [("", ""), ("Shrink", "Reduce"), ("scratch", "spare")])
@pytest.mark.parametrize("path", ["csrc/store.cc", "csrc/depot.cc"])
def test_an_old_finding_stays_old_under_a_new_name(work, renaming, path):
    (work / "csrc/store.cc").unlink()
    write(work, {path: TREE["csrc/store.cc"].replace(*renaming)})
    write(work, {other: TREE[other].replace(*renaming) for other in ("csrc/store.h", "csrc/glue.cc")})
    assert blocks(work) == []


def test_a_new_leak_blocks_with_its_steps(work):
    append(work / "csrc/store.cc", LEAK % "")
    (block,) = decide(work, "HEAD").blocks
    assert (block.path, block.line, block.function) == ("csrc/store.cc", 22, "Lose")
    assert block.steps
    assert block.fingerprint in block.fix


def test_a_large_tree_is_checked_in_a_second_process_with_the_same_result(work, monkeypatch):
    monkeypatch.setattr("valhalla_audit.pipeline.beside._WORTH_A_PROCESS", 0)
    assert blocks(work) == []
    append(work / "csrc/store.cc", LEAK % "")
    assert [line for _, _, line in blocks(work)] == [22]


def test_a_new_twin_of_an_old_finding_blocks_on_the_new_line(work):
    edit(work / "csrc/store.cc", "int Shrink() {\n", "int Shrink() {\n  void *first = malloc(16);\n")
    assert [line for _, _, line in blocks(work)] == [15]


def test_fixing_one_leak_does_not_pay_for_another(work):
    edit(work / "csrc/store.cc", "  void *scratch = malloc(16);\n", "\n")
    append(work / "csrc/store.cc", "int Lose(int size) {\n  int *rows = new int[size];\n  return 0;\n}\n")
    assert [line for _, _, line in blocks(work)] == [22]


def test_a_waiver_at_the_base_excuses_a_new_finding_visibly(work):
    append(work / "valhalla.toml", WAIVER)
    commit(work)
    append(work / "csrc/store.cc", LEAK % "")
    decision = decide(work, "HEAD")
    assert decision.passed
    assert "is new, and waived: freed at exit" in decision.notes[0]


@pytest.mark.parametrize(
    ("policy", "shown"),
    [(WAIVER, "adds to waiver"), ('exclude = ["store.cc"]\n', "adds to exclude"), ("=", "not load")],
)
def test_a_change_cannot_excuse_itself_through_the_policy(work, policy, shown):
    append(work / "csrc/store.cc", LEAK % "")
    write(work, {"valhalla.toml": policy})
    decision = decide(work, "HEAD")
    assert [block.line for block in decision.blocks] == [22]
    assert any(shown in note for note in decision.notes)


def test_a_change_cannot_excuse_itself_in_a_comment(work):
    append(work / "csrc/store.cc", LEAK % "  // valhalla: waive * -- trust me")
    (block,) = decide(work, "HEAD").blocks
    assert "a waiver in the change itself does not count" in block.fix


def test_a_base_with_no_code_yet_is_a_base(tmp_path):
    commit(tmp_path, {"README": ""})
    write(tmp_path, TREE)
    assert [line for _, _, line in blocks(tmp_path)] == [16]
