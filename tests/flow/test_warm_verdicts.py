"""Verdicts that are kept between runs must be those of a run that shares nothing."""

import pytest
from git_checkout import write
from support import files_of

from valhalla_audit.facts.cpp import extract
from valhalla_audit.flow import survey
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


def test_only_what_rests_on_an_edit_is_judged_again(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path_factory.mktemp("cache")))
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
    assert set(again) <= {"alone.cc", "far.cc"}


CALLER = '--- a.cc\n#include "lib.h"\nvoid use(Base *base) { char *p = (char *)malloc(4); %s; }\n'
PASTING = "--- lib.h\n#define DO(x, p) DROP_##x(p)\n"
SCHEMA = """--- valhalla.toml
[[schema]]
id = "ops"
path = "ops.yaml"
signature = "func"
called_in = ["at"]
types = { A = "Frees", B = "Drops" }
--- lib.h
struct Frees { void take(char *p) { free(p); } };
struct Drops { void take(char *p) {} };
--- ops.yaml
- func: make() -> """
HOOK = """--- lib.h
extern void (*hook)(char *);
--- hook.cc
#include "lib.h"
void frees(char *p) { free(p); }
void (*hook)(char *) = frees;
--- writer.cc
#include "lib.h"
void drops(char *p) {}
void set() { """
SUBCLASS = (
    '--- lib.h\nstruct Base { virtual void take(char *p) {} };\n--- heir.cc\n#include "lib.h"\nstruct Heir : Base { '
)
INCLUDED = '--- lib.h\n#include "part.c"\n--- drop.h\n#define DROP(p) free(p)\n--- part.c\n'
FREES, PRINTS = (f"#undef DROP\n#define DROP(p) {name}(p)\n" for name in ("free", "puts"))
DISTANT = """--- lib.h
struct Config { static const bool kOwn; };
static const bool kMine = Config::kOwn;
--- config.cc
#include "lib.h"
static const bool kDefault = """
OWN = ";\nconst bool Config::kOwn = kDefault;"
INNER = '--- lib.h\nstruct Inner { char *q; ~Inner(); };\nstruct Outer { Inner in; };\n--- inner.cc\n#include "lib.h"\n'
FLAG = '--- lib.h\nextern int quiet;\n--- flag.cc\nint quiet = 0;\n--- set.cc\n#include "lib.h"\n'

# The caller's statement, the other files, and how the last of those ends before and after.
FAR_EDITS = {
    "an included source defines a callee": ("drop(p)", INCLUDED, "", "static void drop(char *p) { free(p); }"),
    "an included source includes more": ("DROP(p)", INCLUDED, "", '#include "drop.h"'),
    "a pasted macro changes": ("DO(A, p)", PASTING, "#define DROP_A(p) free(p)", "#define DROP_A(p) puts(p)"),
    "a pasted function appears": ("DO(A, p)", PASTING, "", "inline void DROP_A(char *p) { free(p); }"),
    "two definitions change places": ("DROP(p)", "--- lib.h\n", FREES + PRINTS, PRINTS + FREES),
    "a source's class overrides": ("base->take(p)", SUBCLASS, "};", "void take(char *p) override { free(p); } };"),
    "a schema gives another type": ("at::make().take(p)", SCHEMA, "A", "B"),
    "a constant behind a constant changes": ("if (kMine) free(p)", DISTANT, "true" + OWN, "false" + OWN),
    "a member's destructor goes": ("Outer o; o.in.q = p", INNER, "Inner::~Inner() { free(q); }", ""),
    "a flag gets a writer": ("if (quiet) return; free(p)", FLAG, "", "void set() { std::cin >> quiet; }"),
    "a function pointer gets a writer": ("auto f = hook; f(p)", HOOK, "}", "hook = drops; }"),
}


@pytest.mark.parametrize("edit", FAR_EDITS)
def test_an_edit_to_what_the_caller_never_names_gives_what_a_cold_run_gives(tmp_path, monkeypatch, edit):
    statement, others, old, new = FAR_EDITS[edit]
    write(tmp_path / "tree", files_of(CALLER % statement + others + old + "\n"))
    before = judged(tmp_path / "tree")
    write(tmp_path / "tree", files_of(CALLER % statement + others + new + "\n"))
    warm = judged(tmp_path / "tree")
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cold"))
    assert warm == judged(tmp_path / "tree") != before


def test_a_file_that_could_not_be_read_is_judged_once_it_can(tmp_path, monkeypatch):
    def run_out(*arguments):
        raise MemoryError

    write(tmp_path, {"a.cc": "void lose() { malloc(4); }\n"})
    with monkeypatch.context() as patch:
        patch.setattr(extract, "extract", run_out)
        assert judged(tmp_path) == []
    assert [each.row.verdict for each in judged(tmp_path)] == ["leak"]
