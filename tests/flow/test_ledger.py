import pytest
from git_checkout import write
from support import files_of

from valhalla_audit.flow.ownership import survey
from valhalla_audit.pipeline.project import open_project

TREE = """
    --- lib.h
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
}


def judged(folder):
    with open_project(folder) as opened:
        return opened.allocations


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_gives_what_a_cold_run_gives(tmp_path, edit):
    files = files_of(TREE)
    write(tmp_path / "warm", files)
    before = judged(tmp_path / "warm")
    path, old, new = EDITS[edit]
    files[path] = files[path].replace(old, new)
    write(tmp_path / "warm", files)
    write(tmp_path / "cold", files)
    assert judged(tmp_path / "warm") == judged(tmp_path / "cold") != before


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
