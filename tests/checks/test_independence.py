"""Comments and unrelated files change no verdict, and neither does what an earlier run has kept."""

import random
import re

import pytest
from git_checkout import write
from rule_trial import verdicts
from support import files_of, project

from valhalla_audit.checks import runner
from valhalla_audit.checks.inspection import MAX_CALLERS
from valhalla_audit.checks.numerics.units import UnitReader
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.plan import Request

NUMERICS = Request(templates=("numerics",))
GUARD = '[[rule]]\nid = "guard"\nkind = "guard"\ncalls = ["launch"]\nwhen = ["enabled"]\n'
TREE = f"""--- valhalla.toml
{GUARD}[[rule]]
id = "reach"
kind = "reach"
roots = ["hot"]
forbid = ["danger"]
[[rule]]
id = "argument"
kind = "argument"
calls = ["send"]
argument = 0
forbid = [1]
[[rule]]
id = "misspelt"
kind = "reach"
roots = ["safe"]
forbid = ["dagner"]
[[rule]]
id = "order"
kind = "order"
first = ["prepare"]
then = ["launch"]
needs = "first"
--- lib.h
typedef void (*Hook)();
extern Hook hook;
extern int quiet;
extern int mode;
extern bool enabled;
void safe();
void danger();
void start();
char *make();
struct Box {{
  Box();
  char *data;
  char *spare;
  void fill();
}};
--- lib.cc
#include "lib.h"
int quiet = 0;
int mode = 0;
Hook hook = safe;
void safe() {{}}
void danger() {{}}
void hot() {{ hook(); }}
void start() {{
  launch();
  send(mode);
}}
char *make() {{ return (char *)malloc(4); }}
Box::Box() {{
  spare = 0;
}}
void Box::fill() {{
  data =
    (char *)malloc(4);
  spare = (char *)malloc(4);
}}
--- use.cc
#include "lib.h"
void install() {{ hook = danger; }}
void run() {{ prepare(); if (enabled) start(); }}
void lose() {{ make(); }}
void calm() {{ char *p = make(); if (quiet) return; free(p); }}
void drop(Box *box) {{ free(box->data); }}
void twice(Box *box) {{ box->fill(); box->fill(); }}
void boxed() {{ Box *box = new Box(); }}
--- kernel.cu
__global__ void total(const half *x, half *out, int n) {{
  half sum = 0;
  for (int i = 0; i < n; i++) sum += x[i];
  out[0] = sum;
}}
"""
WORDS = [*sorted(set(re.findall(r"[A-Za-z_]\w+", TREE))), "this", "release", "union", "delete"]


def judged(folder):
    """Without lines, and so without messages."""
    with open_project(folder, NUMERICS) as opened:
        rules = [(f.rule, f.path, f.function, f.verdict, f.confidence) for f in opened.checked.findings]
        rows = [(each.row, [(f.rule, f.confidence) for f in each.findings]) for each in opened.allocations]
    return rules, [(row.path, row.function, row.pointer, row.verdict, row.owner, found) for row, found in rows]


def comment(draw):
    return draw.choice(["// {}", "/* {} */", "// {} = 1;"]).format(" ".join(draw.sample(WORDS, len(WORDS) * 3 // 4)))


def unrelated(draw, number):
    """It has the same names, for other things."""
    return draw.choice([
        f"{comment(draw)}\nint value{number};\n",
        f'#include "lib.h"\nvoid idle{number}() {{\n{comment(draw)}\nputs("hook = 0; make(); start();");\n}}\n',
        f'#include "lib.h"\nvoid local{number}() {{ int quiet, mode, hook; quiet++; mode = hook = 1; }}\n',
        f"static int quiet, mode;\nstatic void start() {{}}\nvoid own{number}() {{ quiet = mode = 1; start(); }}\n",
        f'#include "lib.h"\nstruct Bag{number} {{ char *spare; void start(); void make(); }};\n'
        f"void empty{number}(Bag{number} *bag) {{ free(bag->spare); bag->start(); bag->make(); }}\n",
    ])  # fmt: skip


def test_the_tree_has_a_verdict_of_each_kind(tmp_path):
    write(tmp_path, files_of(TREE))
    rules, rows = judged(tmp_path)
    found = {rule: verdict for rule, _, _, verdict, _ in rules}
    expected = {"guard": "holds", "reach": "violated", "argument": "holds", "misspelt": "unknown", "order": "holds"}
    assert found.items() >= expected.items()
    assert [row[3] for row in rows] == ["returned", "leak-on-path", "leak", "leak", "released", "leak"]


@pytest.mark.parametrize("seed", range(3))
def test_comments_and_unrelated_files_change_no_verdict(tmp_path, seed):
    draw, files = random.Random(seed), files_of(TREE)
    write(tmp_path / "plain", files)
    for path in (path for path in files if not path.endswith(".toml")):
        lines = files[path].splitlines()
        files[path] = "".join(f"{line}\n" + f"{comment(draw)}\n" * draw.randrange(4) for line in lines)
    write(tmp_path / "noisy", files | {f"more/{n}.cc": unrelated(draw, n) for n in range(120)})
    assert judged(tmp_path / "noisy") == judged(tmp_path / "plain")


EDITS = [
    ("use.cc", "if (enabled) ", ""),
    ("use.cc", "hook = danger", "mode = 1"),
    ("use.cc", "prepare(); ", ""),
    ("use.cc", "void lose() { make(); }", "void lose() { dagner(); quiet++; }"),
    ("use.cc", "box->data", "box->spare"),
    ("lib.cc", "int mode = 0;", "\n\nint mode = 1;"),
    ("lib.cc", "spare = 0;", "keep(this);"),
    ("lib.h", "void fill();", "void fill(); ~Box() { free(spare); }"),
    ("lib.h", "void start();", "void start();\n#define launch() 0"),
    ("kernel.cu", "half sum", "float sum"),
    ("new.cc", "", '#include "lib.h"\nvoid again() { start(); free(make()); }\n'),
]


@pytest.mark.parametrize("seed", range(3))
def test_warm_equals_cold_after_each_edit(tmp_path, monkeypatch, seed):
    files = files_of(TREE)
    for number, (path, old, new) in enumerate([("use.cc", "", ""), *random.Random(seed).sample(EDITS, 6)]):
        files[path] = files.get(path, "").replace(old, new, 1)
        write(tmp_path / "tree", files)
        results = []
        for cache in ("warm", f"cold {number}"):
            monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / cache))
            with open_project(tmp_path / "tree", NUMERICS) as opened:
                results.append((opened.checked, opened.allocations))
        assert results[0] == results[1]


def test_only_the_rules_and_kernels_that_rest_on_an_edit_are_read_again(tmp_path, monkeypatch):
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    files = files_of(TREE)
    write(tmp_path / "tree", files | {"other.cu": files["kernel.cu"].replace("total", "other")})
    judged(tmp_path / "tree")
    again, read = [], UnitReader.read
    monkeypatch.setattr(UnitReader, "read", lambda reader, path: again.append(path) or read(reader, path))
    for kind in (runner.guard, runner.reach, runner.argument, runner.order):
        monkeypatch.setattr(kind, "check", lambda rule, inspection: again.append(rule.id))
    write(tmp_path / "tree", {"kernel.cu": files["kernel.cu"].replace("= 0;", "= 1;")})
    judged(tmp_path / "tree")
    assert again == ["kernel.cu"]


@pytest.mark.parametrize(
    ("others", "verdict"),
    [
        ("", "holds"),
        ("".join(f"void more{n}() {{ if (enabled) pool.start(); }}\n" for n in range(MAX_CALLERS)), "unknown"),
        ("auto stored = &Pool::start;", "unknown"),
        ("template <class T> void any(T &unknown) { unknown.start(); }", "unknown"),
        ("#define START() pool.start()\nvoid hidden() { START(); }", "violated"),
    ],
    ids=lambda value: value[:30],
)
def test_a_rule_holds_by_its_callers_only_when_all_are_known(tmp_path, others, verdict):
    code = "struct Pool { void start() { launch(); } } pool;\nvoid run() { if (enabled) pool.start(); }\n"
    with project(tmp_path, f"--- valhalla.toml\n{GUARD}--- a.cc\n{code}{others}\n") as opened:
        assert verdicts(opened.checked.findings)["guard"] == verdict
