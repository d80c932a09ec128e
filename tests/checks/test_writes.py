"""Every check has one notion of a write, so the ways of spelling one agree."""

import random

import pytest
from support import project

from valhalla_audit.link.cpp.writers import MAX_WRITERS

PRELUDE = """#define SET(to, value) to = value
template <class T> void put(T &to, T value) { to = value; }
template <class T> void put_at(T *to, T value) { *to = value; }
template <class T> void look(const T &seen, T copied) {}
struct Setter { Setter(int &to); Setter(void (*&to)()); };
"""
# Each stores V in X, which is of the type T.
STORES = [
    "X = V;",
    "(X) = V;",
    "SET(X, V);",
    "T &alias = X; alias = V;",
    "auto &alias = X; auto &again = alias; again = V;",
    "T *at = &X; *at = V;",
    "*&X = V;",
    "T other = V; std::swap(X, other);",
    "T other = V; std::swap(other, X);",
    "std::exchange(X, V);",
    "[&] { X = V; }();",
    "auto later = [&] { X = V; }; later();",
    "T other = V; (coin() ? X : other) = V;",
]
# Each may change X, to a value that is not written out.
CHANGES = [
    "put(X, V);",
    "put_at(&X, V);",
    "outside(X);",
    "outside(std::ref(X));",
    "std::tie(X, std::ignore) = pair();",
    "Setter setter(X);",
    "[&held = X] { held = V; }();",
]
COUNTS = ["X += V;", "X |= V;", "++X;", "X--;", "std::cin >> X;", "int n; std::stringstream in; in >> n >> X;"]
READS = [
    "",
    "T copy = X; copy = V;",
    "const T &seen = X; outside(seen);",
    "look(X, X);",
    'printf("%d", X);',
    "std::max(X, V);",
    "{ T X; X = V; }",
    "// X = V;\n",
    'puts("X = V;");',
]


def spelled(statement, variable, value, of):
    return statement.replace("X", variable).replace("V", value).replace("T ", f"{of} ")


def padded(statement):
    """With statements around it that change nothing, drawn by the statement itself."""
    draw = random.Random(statement)
    before, after = (draw.choice(["", "coin();", "{ int idle = 0; idle++; }", "/* set */"]) for _ in range(2))
    return f"{before} {{ {statement} }} {after}"


def rule(**keys):
    return '--- valhalla.toml\n[[rule]]\nid = "r"\n' + "".join(f"{key} = {value!r}\n" for key, value in keys.items())


def verdict(folder, sketch):
    with project(folder, sketch) as opened:
        found = {finding.verdict for finding in opened.checked.findings}
    return next(each for each in ("violated", "unknown", "holds") if each in found)


def cases(*groups):
    return [(statement, expected) for statements, expected in groups for statement in statements]


@pytest.mark.parametrize(("statement", "fate"), cases((STORES + CHANGES + COUNTS, "leak-on-path"), (READS, "released")))
def test_a_global_that_anything_writes_is_no_constant(tmp_path, statement, fate):
    sketch = f"""--- a.h\n{PRELUDE}extern int quiet;
--- a.cc
#include "a.h"
int quiet = 0;
void f() {{ char *p = (char *)malloc(8); if (quiet) return; free(p); }}
--- b.cc
#include "a.h"
void set() {{ {padded(spelled(statement, "quiet", "1", "int"))} }}
"""
    with project(tmp_path, sketch) as opened:
        assert [each.row.verdict for each in opened.allocations] == [fate]


@pytest.mark.parametrize(
    ("statement", "expected"),
    cases((STORES + COUNTS, {"violated", "unknown"}), (CHANGES, {"unknown"}), (READS, {"holds"})),
)
def test_a_copy_of_a_flag_that_is_written_guards_nothing(tmp_path, statement, expected):
    code = f"void f() {{ int on = enabled; {padded(spelled(statement, 'on', '1', 'int'))} if (on) launch(); }}"
    guard = rule(kind="guard", calls=["launch"], when=["enabled"])
    assert verdict(tmp_path, f"{guard}--- a.cc\n{PRELUDE}extern int enabled;\n{code}\n") in expected


@pytest.mark.parametrize("where", ["local", "global"])
@pytest.mark.parametrize(
    ("statement", "expected"), cases((STORES, "violated"), (CHANGES + COUNTS, "unknown"), (READS, "holds"))
)
def test_an_argument_takes_each_value_that_is_stored(tmp_path, statement, expected, where):
    declared, written = "int kind = 0;", padded(spelled(statement, "kind", "1", "int"))
    code = f"void f() {{ {declared} {written} send(kind); }}"
    if where == "global":
        code = f"{declared}\nvoid set() {{ {written} }}\nvoid f() {{ send(kind); }}"
    argument = rule(kind="argument", calls=["send"], argument=0, forbid=[1])
    assert verdict(tmp_path, f"{argument}--- a.cc\n{PRELUDE}{code}\n") == expected


REACH = rule(kind="reach", roots=["hot"], forbid=["danger"])
HOOK = f"""{REACH}--- a.h\n{PRELUDE}typedef void (*Hook)();
extern Hook hook;
void safe();
void danger();
--- a.cc
#include "a.h"
void safe() {{}}
void danger() {{}}
Hook hook = safe;
void hot() {{ hook(); }}
--- b.cc
#include "a.h"
"""


@pytest.mark.parametrize(("statement", "expected"), cases((STORES, "violated"), (CHANGES, "unknown"), (READS, "holds")))
def test_a_function_pointer_holds_each_function_that_is_stored(tmp_path, statement, expected):
    written = padded(spelled(statement, "hook", "danger", "Hook"))
    assert verdict(tmp_path, f"{HOOK}void install() {{ {written} }}\n") == expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("#define INSTALL(f) hook = f\nvoid install() { INSTALL(danger); }", "violated"),
        ("#define SETTER(f) void set_##f() { hook = f; }\nSETTER(danger)", "violated"),
        ("static bool done = [] { hook = danger; return true; }();", "violated"),
        ("Hook &slot() { return hook; }", "unknown"),
        ("Hook &alias = hook;", "unknown"),
        ("REGISTER_HOOK(hook);", "unknown"),
        ("".join(f"void set{n}() {{ hook = safe; }}\n" for n in range(MAX_WRITERS + 1)), "unknown"),
        ("namespace other { Hook hook; void install() { hook = danger; } }", "holds"),
        ("struct Other { Hook hook; void install() { hook = danger; } };", "holds"),
    ],
    ids=lambda value: value[:30],
)
def test_writers_are_found_wherever_they_stand(tmp_path, code, expected):
    assert verdict(tmp_path, f"{HOOK}{code}\n") == expected


@pytest.mark.parametrize(
    "statement",
    [
        "hooks.push_back(danger);",
        "hooks[0] = danger;",
        "hooks.at(0) = danger;",
        "*hooks.begin() = danger;",
        "for (auto &each : hooks) each = danger;",
        "auto &all = hooks; all.emplace_back(danger);",
    ],
)
def test_a_container_holds_what_is_put_in_it(tmp_path, statement):
    code = f"""void safe() {{}}\nvoid danger() {{}}\nstd::vector<void (*)()> hooks = {{safe}};
void hot() {{ hooks[0](); }}\nvoid install() {{ {statement} }}\n"""
    assert verdict(tmp_path, f"{REACH}--- a.cc\n{code}") == "violated"


def test_an_initialiser_is_one_of_a_pointers_targets(tmp_path):
    sketch = f"""{REACH}--- a.h
extern void (*hook)();
--- a.cc
#include "a.h"
void danger() {{}}
void (*hook)() = danger;
void hot() {{ hook(); }}
--- b.cc
#include "a.h"
void safe() {{}}
void install() {{ hook = safe; }}
"""
    assert verdict(tmp_path, sketch) == "violated"


def test_a_field_takes_nothing_from_its_siblings_or_from_another_class(tmp_path):
    code = """void safe() {}\nvoid danger() {}
struct Base { void (*run)(); void (*stop)(); };
struct Safe : Base { Safe() { run = safe; stop = danger; } void hot() { run(); } };
struct Other : Base { Other() { run = danger; } };
"""
    assert verdict(tmp_path, f"{REACH}--- a.cc\n{code}") == "holds"


def test_a_shift_writes_nothing(tmp_path):
    code = "int kind = 0;\nint scale(int n) { return n >> kind; }\nvoid f() { send(kind); }\n"
    argument = rule(kind="argument", calls=["send"], argument=0, forbid=[1])
    assert verdict(tmp_path, f"{argument}--- a.cc\n{code}") == "holds"
