"""Vendored code that chains follow, and what an audit says of native code that it does not read."""

from git_checkout import write
from support import audit, files_of, run
from witnessing import check_witnessed

VENDORED = """
    --- setup.py
    from setuptools import Extension
    Extension("ext", ["ext.c", "vendor/parser/listed.h"] + ["vendor/parser/%s.c" % name for name in ("read",)])
    --- ext.c
    #include <parser/read.h>
    void feed(void) { parse(); }
    --- vendor/parser/read.h
    void parse(void);
    --- vendor/parser/read.c
    #include "read.h"
    void parse(void) { char *lost = malloc(1); }  // reaches
    --- vendor/parser/listed.h
    --- vendor/parser/example.c
    void parse(void) {}
"""


def test_vendored_code_that_an_extension_compiles_is_followed_but_not_checked(tmp_path):
    check_witnessed(tmp_path, VENDORED, "feed")
    result = audit(tmp_path, VENDORED)
    assert [row.path for row in result.coverage if row.status == "skipped"] == [
        "vendor/parser/example.c",
        "vendor/parser/listed.h",
    ]
    assert [each for each in result.findings if each.verdict == "violated"] == result.lifecycle.allocations == []
    asked = audit(tmp_path, VENDORED, include=("vendor/",))
    assert [each.rule for each in asked.findings if each.verdict == "violated"] == ["memory-leak"]


def test_the_terminal_and_the_pack_say_what_is_not_read(tmp_path):
    write(tmp_path / "tree", files_of("--- a.py\n--- a.rs\n--- b.rs\n--- c.f90\n"))
    said = run("audit", tmp_path / "tree", "-o", tmp_path / "pack").output
    for text in (said, *((tmp_path / "pack" / name).read_text() for name in ("README.md", "report.html"))):
        assert "3 files of native code are not read (Rust 2, Fortran 1)" in " ".join(text.split())
