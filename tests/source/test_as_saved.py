"""Files that have been through Windows, a web page or git give what clean ones give, or name the cause."""

import os
import subprocess
import sys

import pytest
from demo_build import require
from git_checkout import commit, git, write
from shelf_project import TREE, problems
from shelf_project import audit as write_audit
from support import audit, check_trace

from valhalla_audit import verify
from valhalla_audit.cite.checker import check, read_document
from valhalla_audit.gate.register import parse_register
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.pipeline.trace import run_trace
from valhalla_audit.source.selection import path_matcher
from valhalla_audit.templates.plan import Request

NATIVE = (".cc", ".h")
ALL = (*NATIVE, ".py", ".toml")


def evidence(folder, files):
    with open_project(write(folder, files), Request()) as project:
        result = run_audit(project)
    return (
        {row.status for row in result.coverage},
        [(row.python_name, row.native_symbol, row.native_line) for row in result.bindings],
        [[(node.name, node.line) for node in chain.nodes] for chain in result.chains],
        [(finding.rule, finding.line) for finding in result.findings],
        [allocation.condition for allocation in result.lifecycle.allocations],
    )


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    found = evidence(tmp_path_factory.mktemp("clean"), TREE)
    assert all(found)
    return found


@pytest.mark.parametrize(
    ("suffixes", "save"),
    [
        (ALL, lambda text: text.replace("\n", "\r\n").encode("utf-16")),
        (ALL, lambda text: f"\ufeff\ufeff{text}"),
        (NATIVE, lambda text: text.replace(";\n", ";// 内存 \n").encode("gbk")),
        (NATIVE, lambda text: text.replace(" ", "\xa0")),
        (NATIVE, lambda text: text.replace("  ", "\u3000")),
        (NATIVE, lambda text: f"/* A licence, put before the mark. */\ufeff{text}"),
        (NATIVE, lambda text: f"{text}\x1a"),
        (NATIVE, lambda text: text.replace(";\n", ";\0\n")),
    ],
)
def test_sources_give_the_same_evidence(tmp_path, clean, suffixes, save):
    saved = {path: save(text) if path.endswith(suffixes) else text for path, text in TREE.items()}
    assert evidence(tmp_path, saved) == clean


def test_suffixes_may_be_in_capitals(tmp_path, clean):
    renamed = {f"{path.rpartition('.')[0]}.{path.rpartition('.')[2].upper()}": text for path, text in TREE.items()}
    assert evidence(tmp_path, renamed) == clean
    with open_project(tmp_path, Request()) as project:
        assert run_trace(project, "stock").chain.nodes[0].name == "shelf.api.stock"
        assert run_trace(project, "CSRC\\Store.cc:9").chain.nodes[0].name == "shelf::Grow"


@pytest.mark.parametrize("spelling", ["x\\util.h", "X/Util.H", "..\\A\\x\\util.h", "x//util.h"])
def test_an_include_may_be_spelt_as_windows_allows(tmp_path, spelling):
    sketch = f"""
        --- a/x/util.h
        inline int Pick() {{ return 1; }}  // reaches
        --- b/y/util.h
        inline int Pick() {{ return 2; }}
        --- c/main.cc
        #include "{spelling}"
        int Run() {{ return Pick(); }}
        """
    check_trace(tmp_path, sketch, "Run")


@pytest.mark.parametrize(("spelling", "seen"), [("Python.h", []), ("Own.H", ["c/own.h"]), ("x/A.h", ["x/A.h"])])
def test_letter_case_is_overlooked_only_where_nothing_else_can_be_meant(tmp_path, spelling, seen):
    files = {"x/python.h": "", "c/own.h": "", "x/A.h": "", "y/x/a.h": "", "c/main.cc": f'#include "{spelling}"\n'}
    with open_project(write(tmp_path, files), Request()) as project:
        assert project.linker.cpp.includes.direct("c/main.cc") == seen


@pytest.mark.parametrize("glob", ["csrc\\生成", "csrc\\生成\\", ".\\csrc\\*\\*.cc", "\\[old\\]*"])
def test_a_glob_may_have_backslashes(glob):
    assert path_matcher([glob])("csrc/生成/[old].cc")
    assert not path_matcher([glob])("csrc/a.cc")


def test_a_schema_entry_that_cannot_be_read_is_a_gap(tmp_path):
    sketch = """
        --- valhalla.toml
        [[schema]]
        id = "ops"
        path = "OPS.YAML"
        signature = "func"
        --- ops.cc
        --- OPS.YAML
        - func: add(Tensor self) -> Tensor
        - func:\xa0mul(Tensor self) -> Tensor
        """
    row, _ = audit(tmp_path, sketch).coverage
    assert (row.status, row.reason) == ("partial", "from line 2: entry without a readable 'func'")


def test_a_register_may_have_a_fence_a_title_and_a_sum():
    saved = "```csv\n绑定\nPython Name;Owner\nm.f;张三\n;\nTotal:;1\n```\n".encode("gbk")
    assert parse_register(saved, "register.csv").remarks == {"m.f": [["张三"]]}


@pytest.mark.parametrize(
    ("written", "verdict", "path"),
    [
        ("见src/内核 [v2]/算子.cc:1。", "holds", "src/内核 [v2]/算子.cc"),
        ("`src\\内核 [v2]\\算子.cc：９`", "absent", "src/内核 [v2]/算子.cc"),
        ("`算子.cc`", "holds", "src/内核 [v2]/算子.cc"),
        ("in src/内核 [v2]/ and", "holds", "src/内核 [v2]"),
        ("[copy](<src/a (1).cc>)", "holds", "src/a (1).cc"),
        ("see src/Big.CPP", "holds", "src/Big.CPP"),
        ("see src/Lost.CPP:3", "absent", ""),
    ],
)
def test_a_document_may_cite_any_name(tmp_path, written, verdict, path):
    source = write(tmp_path / "source", dict.fromkeys(["src/内核 [v2]/算子.cc", "src/a (1).cc", "src/Big.CPP"], "\n"))
    write(tmp_path, {"design.md": written.encode("gbk")})
    with open_project(source, Request()) as project:
        (checked,) = check([read_document(tmp_path / "design.md")], project)
    assert (checked.verdict, checked.path) == (verdict, path)


@pytest.mark.parametrize(("autocrlf", "ends"), [("true", "CRLF"), ("false", "LF")])
def test_a_pack_that_git_converted_fails_with_that_cause_alone(tmp_path, autocrlf, ends):
    tree = {**TREE, "csrc/glue.cc": TREE["csrc/glue.cc"].replace("=1+1", "two\\nlines")}
    write_audit(write(tmp_path / "source", tree), tmp_path / "sent/converted")
    write_audit(tmp_path / "source", tmp_path / "sent/kept")
    commit(tmp_path / "sent", {".gitattributes": "* text=auto\nkept/** -text\n"})
    git(tmp_path, "clone", "-q", "-c", f"core.autocrlf={autocrlf}", "sent", "received")
    outcome = verify(tmp_path / "received/converted", tmp_path / "source")
    assert {text.partition(": ")[2] for text in problems(outcome, "rerun")} == {"changed: only its line ends"}
    assert {text.partition(": ")[2] for text in problems(outcome, "integrity")} == {
        f"was changed: its line ends were converted to {ends}"
    }
    assert "-text" in outcome.notes[0]
    assert verify(tmp_path / "received/kept", tmp_path / "source").ok


def test_a_bare_public_key_is_named_as_no_list_of_signers(tmp_path):
    require("ssh-keygen")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    write_audit(write(tmp_path / "source", TREE), tmp_path / "pack", sign_key=tmp_path / "key")
    (problem,) = problems(verify(tmp_path / "pack", allowed_signers=tmp_path / "key.pub"), "integrity")
    assert "NAME ssh-ed25519 KEY" in problem


def test_names_are_utf8_under_any_locale_and_the_terminal_keeps_its_encoding(tmp_path):
    source = write(tmp_path / "源", {"内.cc": "int Grow() { return 0; }\n"})
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "PYTHONIOENCODING": ""}
    command = [sys.executable, "-m", "valhalla_audit", "locate", "Grow", "--source", source]
    done = subprocess.run(command, env=ascii_locale, capture_output=True, check=True)
    assert done.stdout.startswith(rb"\u5185.cc:1: function Grow")
