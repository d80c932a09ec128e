"""After any edit, a warm audit gives what a cold one gives; and it redoes only what the edit touches."""

from unittest import mock

import pytest
from git_checkout import write
from support import files_of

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
--- main.cc
#include "api.h"
void Main() { Emit("Add"); Helper(); }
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
    "the traced registration moves": ("add.cc", "REGISTER", "\n\nREGISTER", True),
    "another file takes the key": ("mul.cc", "(Mul,", "(Add,", True),
    "the key gets a second kernel": ("aside.cc", "{}", "{}\nREGISTER(Add, Aside);", True),
    "a callee gets its definition": ("aside.cc", "Aside", "Helper", True),
}


def audited(folder):
    with open_project(folder) as project, mock.patch.object(audit, "trace", wraps=audit.trace) as trace:
        return audit.run_audit(project), trace.called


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
