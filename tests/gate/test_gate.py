import pytest
from git_checkout import commit, git, write
from shelf_project import TREE, append, blocks, edit

from valhalla_audit.gate.decision import decide
from valhalla_audit.model.errors import CannotCheckError, InputError

SHRINK = '  m.def("shrink", &shelf::Shrink);\n'


def test_no_change_passes_in_silence(registered):
    decision = decide(registered, "HEAD")
    assert (decision.passed, decision.notes, decision.impact.apis) == (True, [], [])


def test_moved_lines_and_old_findings_never_block(registered):
    for path in ("csrc/store.cc", "csrc/glue.cc", "shelf/api.py"):
        write(registered, {path: "\r\n\r\n" + TREE[path].replace("\n", "\r\n")})
    decision = decide(registered, "HEAD")
    assert (decision.blocks, decision.notes, decision.impact.changed_functions) == ([], [], 0)


@pytest.mark.parametrize(
    "disguise",
    [{"csrc/pyvenv.cfg": ""}, {"csrc/manifest.json": '{\n  "tool": "valhalla",', "csrc/evidence/anchors.csv": ""}],
)
def test_a_change_cannot_hide_a_folder(work, disguise):
    write(work, disguise)
    assert ("unparsed-file", "csrc/store.cc", 0) in blocks(work)


@pytest.mark.parametrize("replacement", ["", SHRINK.replace('"shrink"', '"reduce"')])
def test_a_removed_or_renamed_binding_that_python_calls_blocks(work, replacement):
    edit(work / "csrc/glue.cc", SHRINK, replacement)
    (block,) = decide(work, "HEAD").blocks
    assert (block.rule, block.path, block.line) == ("gate.removed-binding", "shelf/api.py", 9)
    assert ("shelf._native.reduce" in block.fix) == bool(replacement)


def test_a_new_import_of_a_binding_that_the_same_change_removes_blocks(work):
    edit(work / "csrc/glue.cc", SHRINK, "")
    edit(work / "shelf/api.py", "_native.shrink()", "0")
    write(work, {"shelf/late.py": "from shelf._native import shrink as tidy\n"})
    assert blocks(work) == [("removed-binding", "shelf/late.py", 1)]


def test_a_binding_renamed_on_both_sides_passes_whatever_else_has_its_old_name(work):
    edit(work / "csrc/glue.cc", '"shrink"', '"reduce"')
    edit(work / "shelf/api.py", "_native.shrink()", "_native.reduce() + shrink()\ndef shrink(): return 0")
    assert blocks(work) == []


def test_a_method_that_moves_to_a_base_class_is_not_removed(work):
    glue = """#include <pybind11/pybind11.h>
        namespace py = pybind11;
        struct Base { int Size() { return 0; } };
        struct Box : Base {};
        PYBIND11_MODULE(_boxes, m) {
          py::class_<Base>(m, "Base")%s;
          py::class_<Box, Base>(m, "Box").def(py::init<>())%s;
        }"""
    size = '.def("size", &Base::Size)'
    commit(work, {"csrc/box.cc": glue % ("", size), "shelf/box.py": "from shelf._boxes import Box\nBox().size()\n"})
    write(work, {"csrc/box.cc": glue % (size, "")})
    assert blocks(work) == []
    write(work, {"csrc/box.cc": glue % ("", "")})
    assert blocks(work) == [("removed-binding", "shelf/box.py", 2)]


def test_a_module_that_is_no_longer_compiled_still_has_its_functions(work):
    files = {"shelf/fast.py": "def total(): ...\n", "shelf/use.py": "from shelf.fast import total\ntotal()\n"}
    commit(work, files | {"shelf/fast.pxd": "cpdef total()\n"})
    (work / "shelf/fast.pxd").unlink()
    assert blocks(work) == []


def test_a_broken_chain_blocks_where_it_breaks(work):
    edit(work / "csrc/store.cc", "return Reserve(count);", "return count;")
    (block,) = decide(work, "HEAD").blocks
    assert (block.rule, block.path, block.line) == ("gate.broken-chain", "csrc/store.cc", 9)
    assert block.message.endswith("shelf::Grow no longer leads to shelf::Reserve")
    assert [step.note for step in block.steps] == ["shelf.api.stock", "shelf._native.grow", "shelf::Grow"]


def test_a_chain_whose_entry_is_gone_blocks_though_the_change_drops_it_from_the_policy(work):
    edit(work / "shelf/api.py", "def stock", "def supply")
    (work / "valhalla.toml").unlink()
    (block,) = decide(work, "HEAD").blocks
    assert block.message.endswith("shelf.api.stock is gone")


def test_a_chain_that_connects_by_another_way_passes(work):
    edit(work / "csrc/store.cc", "int Grow(", "int Step(int n) { return Reserve(n); }\nint Grow(")
    edit(work / "csrc/store.cc", "return Reserve(count);", "return Step(count);")
    assert blocks(work) == []


def test_a_chain_may_end_outside_the_tree(work):
    commit(work, {"valhalla.toml": '[[gate.chain]]\nfrom = "shelf.api.clear"\nto = "malloc"\n'})
    assert decide(work, "HEAD").notes == []
    edit(work / "csrc/store.cc", "malloc(16)", "nullptr")
    assert decide(work, "HEAD").blocks[0].message.endswith("shelf::Shrink no longer leads to malloc")


def test_a_chain_that_never_connected_is_noted(work):
    commit(work, {"valhalla.toml": '[[gate.chain]]\nfrom = "shelf.api.clear"\nto = "shelf::Reserve"\n'})
    decision = decide(work, "HEAD")
    assert decision.passed
    assert "does not connect at the base either" in decision.notes[0]


@pytest.mark.parametrize(
    ("path", "tail"),
    [
        ("csrc/store.cc", "int Broken( {\n"),
        ("csrc/store.cc", "int Broken() { return 1 +; }\n"),
        ("csrc/store.h", "#if OPEN\n"),
        ("csrc/store.h", "\0\1" * 200),
        ("csrc/new.cc", "int Open() {\n"),
        ("shelf/api.py", "def broken(:\n"),
        ("shelf/api.py", "def broken():\npass\n"),
        ("shelf/new.py", "x = (\n"),
    ],
)
def test_a_file_that_no_longer_parses_blocks(work, path, tail):
    write(work, {path: TREE.get(path, "") + tail})
    assert ("unparsed-file", path) in [block[:2] for block in blocks(work)]


def test_an_old_gap_and_syntax_newer_than_this_python_do_not_block(work):
    commit(work, {"csrc/odd.cc": "int Odd() { return 1 +; }\n", "shelf/old.py": "def broken(:\n"})
    write(work, {"csrc/odd.cc": "\nint Odd() { return 2 +; }\n", "shelf/old.py": "\ndef broken(:\n"})
    append(work / "shelf/api.py", "type Count = int\ndef first[T](items: list[T]): ...\n")
    assert blocks(work) == []


def test_the_impact_is_the_public_apis_that_reach_the_changed_code(work):
    append(work / "shelf/api.py", "def _private():\n    return stock(1)\ndef restock():\n    return _private()\n")
    edit(work / "csrc/store.cc", "count * 2", "count * 3")
    impact = decide(work, "HEAD").impact
    assert [(reach.api, reach.changed) for reach in impact.apis] == [
        ("shelf.api.stock", ("shelf::Reserve",)),
        ("shelf.api.restock", ("shelf::Reserve",)),
    ]
    assert (impact.changed_functions, impact.bindings, impact.truncated) == (1, ["shelf._native.grow"], False)


def test_an_impact_that_a_gap_could_hide_says_so(work):
    (work / "CMakeLists.txt").write_text("add_compile_definitions(FAST)\n")
    impact = decide(work, "HEAD").impact
    assert (impact.truncated, [gap.path for gap in impact.gaps]) == (True, ["CMakeLists.txt"])


def test_a_removed_line_and_an_edited_binding_count_as_changes(work):
    edit(work / "csrc/store.cc", "  void *scratch = malloc(16);\n", "")
    assert [reach.api for reach in decide(work, "HEAD").impact.apis] == ["shelf.api.clear"]
    commit(work)
    edit(work / "csrc/glue.cc", "&shelf::Shrink", "[] { return 1; }")
    assert [reach.api for reach in decide(work, "HEAD").impact.apis] == ["shelf.api.clear"]


@pytest.mark.parametrize("base", ["HEAD~2", "HEAD^", "origin/release", "release", "v1", "full id", "short id"])
def test_a_shallow_clone_gets_a_command_that_fetches_the_base(work, tmp_path, base):
    first = git(work, "rev-parse", "HEAD")
    git(work, "branch", "release")
    git(work, "tag", "v1")
    commit(work, message="Second")
    commit(work, message="Third")
    git(tmp_path, "clone", "-q", "--depth=1", work.as_uri(), "shallow")
    base = {"full id": first, "short id": first[:10]}.get(base, base)
    with pytest.raises(CannotCheckError, match="shallow clone lacks the base") as caught:
        decide(tmp_path / "shallow", base)
    git(tmp_path / "shallow", *caught.value.hint.removeprefix("run: git ").split())
    assert decide(tmp_path / "shallow", base).passed


def test_bad_input_gets_one_sentence(work, tmp_path):
    with pytest.raises(InputError, match="no commit named 'mian'"):
        decide(work, "mian")
    with pytest.raises(InputError, match="not in a git checkout"):
        decide(write(tmp_path / "plain", TREE), "HEAD")
