import pytest
from git_checkout import write
from support import files_of

from valhalla_audit.flow.ownership import survey
from valhalla_audit.pipeline.project import open_project

TREE = """
    --- base.h
    #define DROP(p) free(p)
    #define NOTHING 0
    const int kBase = 0;
    --- far.cc
    #include "lib.h"
    void far() { void *p = malloc(4); if (!kDerived) DROP(p); }
    void nothing() { void *p = NOTHING; }
    --- lib.h
    #include "base.h"
    const int kDerived = kBase;
    struct Box { char *data; void take(char *p); };
    void finish(char *p);
    char *make();
    const int kKeep = 0;
    --- lib.cc
    #include "lib.h"
    void finish(char *p) { if (!kKeep) free(p); }
    char *make() { return (char *)malloc(4); }
    --- a.cc
    #include "lib.h"
    void use() { finish((char *)malloc(4)); }
    void fill(Box *box) { box->data = (char *)malloc(4); }
    void give(Box *box) { box->take((char *)malloc(4)); }
    --- alone.cc
    void alone() { free(malloc(4)); }
    --- other.cc
    #include "lib.h"
    void other() {}
"""

EDITS = {
    "a callee stops releasing": ("lib.cc", "free(p)", "puts(p)"),
    "a callee's lines move": ("lib.cc", "void finish", "\n\nvoid finish"),
    "a caller appears": ("other.cc", "{}", "{ make(); }"),
    "a field gets its release": ("other.cc", "other() {}", "other(Box *box) { free(box->data); }"),
    "a file gets its first site": ("other.cc", "{}", "{ malloc(1); }"),
    "a callee gets its definition": ("other.cc", "other() {}", "Box::take(char *p) { free(p); }"),
    "a constant changes": ("lib.h", "kKeep = 0", "kKeep = 1"),
    "a constant that another is made from changes": ("base.h", "kBase = 0", "kBase = 1"),
    "a macro changes": ("base.h", "free(p)", "puts(p)"),
    "a macro starts to allocate": ("base.h", "NOTHING 0", "NOTHING malloc(1)"),
    "a class gets a destructor": ("lib.h", "char *data;", "char *data; ~Box() { free(data); }"),
    "a header defines a callee": ("lib.h", "void take(char *p);", "void take(char *p) { free(p); }"),
}


def judged(folder):
    with open_project(folder) as opened:
        return opened.allocations


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_gives_what_a_cold_run_gives(tmp_path, monkeypatch, edit):
    files = files_of(TREE)
    write(tmp_path / "warm", files)
    before = judged(tmp_path / "warm")
    path, old, new = EDITS[edit]
    files[path] = files[path].replace(old, new)
    write(tmp_path / "warm", files)
    warm = judged(tmp_path / "warm")
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cold"))
    assert warm == judged(tmp_path / "warm") != before


def test_only_what_rests_on_an_edit_is_judged_again(tmp_path, monkeypatch):
    files = files_of(TREE)
    write(tmp_path, files)
    before, again, judge = judged(tmp_path), [], survey.judge
    monkeypatch.setattr(survey, "judge", lambda analysis, site: again.append(site.within.path) or judge(analysis, site))
    assert judged(tmp_path) == before
    assert again == []
    write(tmp_path, {"alone.cc": files["alone.cc"] + "void more() {}\n"})
    assert judged(tmp_path) == before
    assert again == ["alone.cc"]
    write(tmp_path / "another checkout", files | {"base.h": files["base.h"] + "void novel();\n"})
    assert judged(tmp_path / "another checkout") == before
    assert set(again) == {"alone.cc"}
