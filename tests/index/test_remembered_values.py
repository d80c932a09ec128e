"""After any edit, a warm audit gives what a cold one gives; and it redoes only what the edit touches."""

from unittest import mock

import pytest
from git_checkout import write
from support import files_of, trace

from valhalla_audit.model.errors import InputError
from valhalla_audit.pipeline import audit
from valhalla_audit.pipeline.project import open_project

TREE = """
--- valhalla.toml
entries = ["Main"]

[[registry]]
id = "kernel"
macro = ["REGISTER"]
key = 0
target = 1
runs = ["Launch"]

[[dispatch]]
call = ["Emit"]
key_is = "value"
--- api.h
void Emit(const char *name);
void Helper();
--- other.h
namespace unseen {
void Helper();
}
void Far();
--- far.cc
void Far() {}
--- main.cc
#include "api.h"
#include "other.h"
void Main() { Emit("Add"); Helper(); Far(); }
--- add.cc
struct AddKernel { void Launch() {} };
REGISTER(Add, AddKernel);
--- mul.cc
struct MulKernel { void Launch() {} };
REGISTER(Mul, MulKernel);
--- aside.cc
void Aside() {}
"""

EDITS = {
    "a body that nothing reads": ("aside.cc", "{}", "{ Other(); }", False),
    "an include that nothing follows": ("aside.cc", "void", '#include "api.h"\nvoid', False),
    "another key's registration moves": ("mul.cc", "struct", "\n\nstruct", False),
    "a header declares another name": ("other.h", "void Far();", "void Far();\nvoid Farther();", False),
    "a header changes the name that was read": ("other.h", "void Far();", "inline void Far() {}", True),
    "the traced registration moves": ("add.cc", "REGISTER", "\n\nREGISTER", True),
    "another file takes the key": ("mul.cc", "(Mul,", "(Add,", True),
    "the key gets a second kernel": ("aside.cc", "{}", "{}\nREGISTER(Add, Aside);", True),
    "a callee gets its definition": ("aside.cc", "Aside", "Helper", True),
}


def audited(folder):
    with open_project(folder) as project, mock.patch.object(audit, "trace", wraps=audit.trace) as spy:
        return audit.run_audit(project), spy.called


@pytest.mark.parametrize("edit", EDITS)
def test_chains_are_traced_again_only_when_an_edit_can_change_them(tmp_path, monkeypatch, edit):
    path, old, new, is_traced = EDITS[edit]
    files = files_of(TREE)
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "warm"))
    write(tmp_path / "tree", files)
    before, _ = audited(tmp_path / "tree")
    assert "AddKernel::Launch" in [node.name for node in before.chains[0].nodes]
    write(tmp_path / "tree", {path: files[path].replace(old, new)})
    warm = audited(tmp_path / "tree")
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cold"))
    assert warm == (audited(tmp_path / "tree")[0], is_traced)


def test_a_line_that_held_nothing_is_looked_at_again(tmp_path):
    settings = '[[requirement]]\nid = "R"\ntext = "x"\nnative = ["a.cc:3"]\n'
    write(tmp_path, {"valhalla.toml": settings, "src/a.cc": "void f() {}\n"})
    assert [row.status for row in audited(tmp_path)[0].requirements] == ["no match"]
    write(tmp_path, {"src/a.cc": "\n\nvoid f() {}\n"})
    assert [row.status for row in audited(tmp_path)[0].requirements] == ["located"]


def test_a_build_script_counts_even_when_it_is_excluded(tmp_path):
    module = 'void f() {}\nPYBIND11_MODULE(EXT_NAME, m) { m.def("f", &f); }\n'
    write(tmp_path, {"valhalla.toml": 'exclude = ["CMakeLists.txt"]\n', "m.cc": module})
    assert "fast.f" not in [row.python_name for row in audited(tmp_path)[0].bindings]
    write(tmp_path, {"CMakeLists.txt": "pybind11_add_module(fast m.cc)\n"})
    assert "fast.f" in [row.python_name for row in audited(tmp_path)[0].bindings]


def test_a_package_does_not_answer_to_the_name_of_its_copy(tmp_path):
    package = "--- __init__.py\ndef f(): pass\n"
    trace(tmp_path / "first", package, "first.f")
    with pytest.raises(InputError, match="no symbol"):
        trace(tmp_path / "second", package, "first.f")


def test_a_value_that_asked_for_includers_rests_on_a_new_include_in_any_case(tmp_path):
    def includers():
        with open_project(tmp_path) as opened:
            return opened.index.remember("asked", list[str], lambda: opened.index.includers("lib/part.cc"))

    write(tmp_path, {"lib/part.cc": "", "main.cc": "// part\n"})
    assert includers() == []
    write(tmp_path, {"main.cc": '// part\n#include "Lib/PaRt.cc"\n'})
    assert includers() == ["main.cc"]


@pytest.mark.parametrize("ask", [lambda index: index.all_keys(), lambda index: sorted(index.words)])
@pytest.mark.parametrize(
    ("text", "is_asked_again"),
    [
        ("void Own() {}\nvoid Shared() {}", False),
        ("void Own() {}\nvoid Novel() {}", True),
        ("void Shared() {}", True),
    ],
)
def test_a_list_of_all_names_rests_only_on_those_that_come_or_go(tmp_path, monkeypatch, ask, text, is_asked_again):
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    spy = mock.Mock(side_effect=lambda project: ask(project.index))
    for files in ({"a.cc": "void Shared() {}", "b.cc": "void Own() {}"}, {"b.cc": text}):
        write(tmp_path / "tree", files)
        with open_project(tmp_path / "tree") as project:
            assert project.remember("names", list[str], spy) == ask(project.index)
    assert spy.call_count == 1 + is_asked_again
