import shutil
import subprocess

import pytest
from git_checkout import write
from support import files_of, marked, project

from valhalla_audit.census.count import take_census
from valhalla_audit.census.languages import count_lines
from valhalla_audit.model.result import Result
from valhalla_audit.pack.tables import read_table
from valhalla_audit.pipeline.supplied import supplied_functions


def census(folder, sketch, kind, **request):
    with project(folder, sketch, **request) as opened:
        return [row for row in take_census(opened.index, opened.plan.settings) if row.kind == kind]


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("C++", "", (0, 0, 0)),
        ("C++", "int a;  // why\n\n// note\nint b;", (2, 1, 1)),
        ("C++", "/* one\n\n   two */\nint a;\n", (1, 2, 1)),
        ("C++", 'f("/*");\nint a;\n"*/"\n', (3, 0, 0)),
        ("C++", "char c = '\"'; /* \"\n*/\n", (1, 1, 0)),
        ("C++", "int a = b / *c;\nint d; /**/\n \t\n", (2, 0, 1)),
        ("Python", '#!/bin/python\n"""Doc.\n\nMore.\n"""\nx = "#"\n# note\n', (2, 4, 1)),
        ("Markdown", "# Title\n<!-- hidden -->\n", (1, 1, 0)),
    ],
)
def test_lines_are_code_comment_or_blank(language, text, expected):
    assert count_lines(text.encode(), language) == expected


TREE = """
--- valhalla.toml
vendored = ["src/borrowed/"]
--- src/kiln/deep/kiln.cpp
// fires
int fire() { return 1; }
--- src/borrowed/zip.c
int zip;
--- third_party/lib/tests/a.c
int a;
int b;
--- tests/test_kiln.py
import kiln
--- scratch/try.py
pass
--- tools/build
#!/usr/bin/env bash
make
"""


def test_every_scope_is_counted_apart_and_says_what_it_is(tmp_path):
    totals = [row for row in census(tmp_path, TREE, "total", exclude=("scratch/",)) if row.language == "all"]
    assert {row.scope: row.code for row in totals} == {"all": 9, "own": 4, "tests": 1, "vendored": 3, "excluded": 1}
    assert all(row.note for row in totals)


def test_folders_go_two_levels_down(tmp_path):
    rows = {(row.path, row.language): (row.code, row.comment) for row in census(tmp_path, TREE, "folder")}
    assert rows["src/kiln", "C++"] == (1, 1)
    assert rows["tools", "Bourne Shell"] == (2, 0)
    assert rows[".", "TOML"] == (1, 0)


def test_a_file_is_long_past_two_thousand_lines(tmp_path):
    sketch = "--- long.py\n" + "pass\n" * 2001 + "--- short.py\n" + "pass\n" * 2000
    assert [row.path for row in census(tmp_path, sketch, "long-file")] == ["long.py"]


def test_binaries_are_told_by_their_content(tmp_path):
    contents = {
        "tool": b"\x7fELF\0",
        "libx.so.1": b"\x7fELF\0",
        "liby.a": b"!<arch>\n",
        "mesh.obj": b"v 1",
        "MZ": b"MZ",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    assert [row.path for row in census(tmp_path, "--- a.py\n", "binary")] == ["libx.so.1", "liby.a", "tool"]


DECLARED = """
--- pool/include/pool.h
namespace mem {
class Pool {
 public:
  Pool() = default;
  void *Take(int size);  // undefined: mem::Pool::Take
  void *Take();
  virtual void Drain() = 0;
};
void Trim();  // undefined: mem::Trim
}
--- kiln/kiln.h
class Kiln {
  void Fire();
  void Cool();  // undefined: Kiln::Cool
};
int by_macro();
int in_assembly();
#if 0
int dead();
#endif
--- kiln/kiln.cpp
#include "kiln.h"
#define CONSTANT(name) int name() { return 1; }
CONSTANT(by_macro)
void Kiln::Fire() {}
struct Oven { void Cool() {} };
--- kiln/fast.S
.globl in_assembly
"""


def test_undefined_functions_are_those_that_nothing_may_define(tmp_path):
    found = {(row.path, row.line): row.name for row in census(tmp_path, DECLARED, "undefined")}
    assert found == marked(DECLARED, "undefined")


def test_a_part_with_headers_alone_is_named_once(tmp_path):
    assert [row.path for row in census(tmp_path, DECLARED, "headers-only")] == ["pool"]


@pytest.mark.skipif(not all(map(shutil.which, ("g++", "ar", "nm"))), reason="needs a compiler and binutils")
def test_a_shipped_archive_supplies_some_of_them(tmp_path):
    subprocess.run(["g++", "-xc++", "-c", "-", "-o", "o"], input=b"namespace mem { void Trim() {} }", cwd=tmp_path)
    subprocess.run(["ar", "rc", "libpool.a", "o"], cwd=tmp_path, check=True)
    (tmp_path / "broken.a").write_bytes(b"!<arch>\nnonsense")
    with project(tmp_path, DECLARED) as opened:
        rows = take_census(opened.index, opened.plan.settings)
        [seen] = supplied_functions(
            Result(revision=opened.snapshot.revision, coverage=[], census=rows), opened.snapshot
        )
    suppliers = {row["name"]: row["supplied_by"] for row in read_table(seen.files["supplied_functions.csv"])}
    assert suppliers == {"Kiln::Cool": "", "mem::Pool::Take": "", "mem::Trim": "libpool.a"}
    assert "could not read broken.a" in seen.summary


def test_edits_that_a_pack_does_not_record_change_nothing(tmp_path):
    write(tmp_path, files_of(TREE))
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.org commit -qm first"):
        subprocess.run(["git", *command.split()], cwd=tmp_path, check=True)
    before = census(tmp_path, "", "total")
    assert census(tmp_path, "--- notes.md\nprivate\n--- tests/test_kiln.py\none\ntwo\n", "total") == before
    assert census(tmp_path, "--- src/new.cpp\nint fresh;\n", "total")[0].code == before[0].code + 1


def test_a_remembered_count_follows_an_edit(tmp_path):
    many = "".join(f"--- m{number}.py\nx = {number}\n" for number in range(210))
    assert census(tmp_path, many, "total")[0].code == 210
    assert census(tmp_path, "--- m0.py\nx = 1\ny = 2\n", "total")[0].code == 211
