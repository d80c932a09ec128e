import pytest
from support import audit, project

from valhalla_audit.checks.fingerprints import fingerprinted
from valhalla_audit.checks.waivers import conclude, read_waivers, split_by_base
from valhalla_audit.model.errors import InputError
from valhalla_audit.model.findings import Finding


def finding(path, line, rule="memory-leak", **more):
    return Finding(
        rule=rule, verdict="violated", severity="error", confidence="high", message="m", path=path, line=line, **more
    )


def waivers_of(folder, sketch):
    with project(folder, sketch) as opened:
        return read_waivers(opened.index, opened.plan)


def outcome(findings, waivers):
    return [(each.rule, each.path, each.line, each.waiver) for each in conclude(findings, waivers)]


def test_a_fingerprint_survives_moved_lines_and_respacing():
    before = fingerprinted([finding("a.c", 3, subject="f(a,b)"), finding("a.c", 9, subject="f(a,b)")])
    after = fingerprinted(
        [finding("a.c", 40, subject="f( a, b )"), finding("a.c", 30, subject="f(a,b)"), finding("a.c", 1, subject="g")]
    )
    assert [each.fingerprint for each in after[1:]] == [each.fingerprint for each in before]
    assert len({each.fingerprint for each in after}) == 3


def test_a_comment_covers_its_own_line_or_the_next_line_of_code(tmp_path):
    sketch = """
        --- a.c
        int a;  // valhalla: waive memory-leak -- lives for ever
        /* valhalla: waive memory-*, other -- freed by the driver */
        // more words

        int b;
        const char *c = "// valhalla: waive memory-leak -- only text";
        --- b.py
        x = "# valhalla: waive memory-leak -- only text"
        y = 1  # Valhalla：waive memory-leak — 已知
    """
    found = [finding("a.c", 1), finding("a.c", 5), finding("a.c", 6), finding("b.py", 1), finding("b.py", 2)]
    assert outcome(found, waivers_of(tmp_path, sketch)) == [
        ("memory-leak", "a.c", 1, "lives for ever"),
        ("unused-waiver", "a.c", 2, ""),
        ("memory-leak", "a.c", 5, "freed by the driver"),
        ("memory-leak", "a.c", 6, ""),
        ("memory-leak", "b.py", 1, ""),
        ("memory-leak", "b.py", 2, "已知"),
    ]


def test_a_comment_without_a_reason_waives_nothing(tmp_path):
    waivers = waivers_of(tmp_path, "--- a.c\nint a;  // valhalla: waive memory-leak\n")
    assert outcome([finding("a.c", 1)], waivers) == [("malformed-waiver", "a.c", 1, ""), ("memory-leak", "a.c", 1, "")]


def test_a_table_covers_what_matches_every_key(tmp_path):
    sketch = """
        --- valhalla.toml
        [[waiver]]
        rule = "memory-leak"
        path = "old/"
        function = "Pool::Grow"
        reason = "retired"
        [[waiver]]
        fingerprint = "0000"
        reason = "gone"
        --- old/a.c
        int a;
    """
    found = [finding(path, 1, function=name) for path, name in [("a.c", "Pool::Grow"), ("old/a.c", "n::Pool::Grow")]]
    assert outcome([*found, finding("old/a.c", 2, function="MyPool::Grow")], waivers_of(tmp_path, sketch)) == [
        ("memory-leak", "a.c", 1, ""),
        ("memory-leak", "old/a.c", 1, "retired"),
        ("memory-leak", "old/a.c", 2, ""),
        ("unused-waiver", "valhalla.toml", 8, ""),
    ]


@pytest.mark.parametrize("table", ['rule = "x"', 'rule = "x"\nreason = " "', 'reason = "why"'])
def test_a_table_needs_a_reason_and_a_subject(tmp_path, table):
    with pytest.raises(InputError, match=r"valhalla\.toml:1: waiver"):
        waivers_of(tmp_path, f"--- valhalla.toml\n[[waiver]]\n{table}\n--- a.c\nint a;\n")


def test_a_moved_waiver_is_not_a_new_one(tmp_path):
    line = "int a;  // valhalla: waive memory-leak -- why\n"
    base = waivers_of(tmp_path / "base", f"--- a.c\n{line}")
    now = waivers_of(tmp_path / "now", f"--- a.c\nint z;\n{line}{line.replace('int a', 'int b')}")
    kept, added = split_by_base(now, base)
    assert ([each.line for each in kept], [each.line for each in added]) == ([2], [3])


WAIVE = "// valhalla: waive memory-leak -- on purpose"


@pytest.mark.parametrize(
    "wrapped",
    [
        f"void f() {{\n  char *p = (char *)malloc(\n      1);  {WAIVE}\n}}\n",
        f"void f() {{\n  {WAIVE}\n  char *p =\n      (char *)malloc(1);\n}}\n",
        f"void f() {{\n  char *p = (char *)malloc(1);\n}}  {WAIVE}\n",
        "void f() {\n  char *p = (char *)malloc(1);  // valhalla: waive\n  // memory-leak -- on purpose\n}\n",
    ],
)
def test_a_waiver_survives_a_formatter_and_covers_no_other_statement(tmp_path, wrapped):
    found = audit(tmp_path, f"--- a.cc\n{wrapped}void g() {{\n  char *q = (char *)malloc(1);\n}}\n").findings
    assert [(each.function, each.waiver) for each in found] == [("f", "on purpose"), ("g", "")]
