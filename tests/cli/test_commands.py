import json
import os
import shutil
import subprocess
import sys

import pytest
from demo_build import DEMO
from git_checkout import commit, write
from support import files_of, run

import valhalla_audit

TREE = """
    --- pkg/__init__.py
    from .api import push, idle
    --- pkg/api.py
    from . import _ext
    def push():
        return _ext.push()
    def idle():
        # Store() is not called here
        return 0
    --- ext.cpp
    // void Store() in a comment
    void Store() { fsync(1); }
    void Other() {}
    void Push() { Store(); Other(); }
    namespace a { void Twin() {} }
    namespace b { void Twin() {} }
    PYBIND11_MODULE(_ext, m) { m.def("push", &Push); }
"""


@pytest.fixture
def tree(tmp_path):
    write(tmp_path / "tree", files_of(TREE))
    return tmp_path / "tree"


def names(result):
    assert result.exit_code == 0
    return [node["name"] for node in json.loads(result.stdout)["nodes"]]


def test_trace_to_a_function_or_to_an_external_call(tree):
    for target in ("Store", "fsync"):
        found = run("trace", "pkg.push", "--source", tree, "--to", target, "--format", "json")
        assert names(found) == ["pkg.api.push", "pkg._ext.push", "Push", "Store"]


def test_no_path_exits_1(tree):
    result = run("trace", "pkg.idle", "--source", tree, "--to", "Store")
    assert (result.exit_code, "no path" in result.stderr) == (1, True)


def test_callers_cross_back_into_python(tree):
    found = run("trace", "Store", "--source", tree, "--callers", "--format", "json")
    assert names(found) == ["Store", "Push", "pkg._ext.push", "pkg.api.push"]


def test_callers_of_an_outside_function(tree):
    found = run("trace", "fsync", "--source", tree, "--callers", "--format", "json")
    assert names(found) == ["fsync", "Store", "Push", "pkg._ext.push", "pkg.api.push"]
    assert "fsync" in run("trace", "fsync", "--source", tree, "--callers").stdout


def test_a_place_is_a_name(tree):
    assert names(run("trace", "ext.cpp:4", "--source", tree, "--format", "json"))[0] == "Push"
    assert names(run("trace", "api.py:3", "--source", tree, "--format", "json"))[0] == "pkg.api.push"


def test_a_chain_that_is_cut_short_says_where(tree):
    chain = json.loads(run("trace", "Push", "--source", tree, "--max-nodes", 2, "--format", "json").stdout)
    assert (len(chain["nodes"]), chain["truncated"]) == (2, True)
    assert "budget" in [stop["reason"] for stop in chain["stops"]]


@pytest.mark.parametrize(
    ("name", "hits"),
    [
        ("Store", [("function", 2)]),
        ("Push", [("binding", 7), ("function", 4)]),
        ("push", [("python", 2), ("binding", 7)]),
        ("pkg.push", [("python", 2)]),
        ("*::Tw?n", [("function", 5), ("function", 6)]),
    ],
)
def test_locate_finds_no_comment(tree, name, hits):
    found = json.loads(run("locate", name, "--source", tree, "--format", "json").stdout)
    assert [(hit["kind"], hit["line"]) for hit in found] == hits


def test_locate_gives_blame(tree):
    made = commit(tree, {})
    assert made[:10] in run("locate", "Store", "--source", tree).stdout


def test_locate_gives_the_address_in_a_build(built_demo):
    [library] = (built_demo / "ember").glob("_core*.so")
    found = run("locate", "Executor::RunOp", "--source", DEMO, "--binary", library, "--format", "json")
    [symbol] = next(hit for hit in json.loads(found.stdout) if hit["kind"] == "function")["symbols"]
    assert int(symbol["address"], 16) > 0
    assert symbol["debug_path"].endswith("executor.cpp")


@pytest.mark.parametrize(
    ("arguments", "message", "hint"),
    [
        (["trace", "pkg.psh"], "no symbol named 'pkg.psh'", "pkg.push"),
        (["trace", "Stor"], "no symbol named 'Stor'", "Store"),
        (["trace", ""], "no symbol named", ""),
        (["trace", "Twin"], "ambiguous", "b::Twin  (ext.cpp:6)"),
        (["trace", "ext.cpp:1"], "no symbol named", "line"),
        (["trace", "Push", "--to", "Nowhere"], "no symbol named 'Nowhere'", ""),
        (["trace", "Push", "--rev", "main"], "not in a git repository", ""),
        (["trace", "Push", "-D", "1x"], "not the name of a macro", "-D NAME"),
        (["trace", "Push", "-D", "A", "-U", "A"], "both", ""),
        (["trace", "Push", "--exclude", "*"], "no Python, C, C++ or CUDA source files", ""),
        (["locate", "Nothing"], "no symbol named 'Nothing'", ""),
    ],
)
def test_bad_input_gets_one_sentence(tree, arguments, message, hint):
    result = run(*arguments, "--source", tree)
    assert result.exit_code == 2
    assert message in str(result.exception)
    assert hint in result.exception.hint


def test_audit_traces_the_public_callables_that_reach_native_code(tree, tmp_path):
    result = valhalla_audit.audit(tree)
    assert [chain.entry for chain in result.chains] == ["pkg.push"]
    said = run("audit", tree, "-o", tmp_path / "my pack").stdout
    assert f"valhalla verify '{tmp_path / 'my pack'}' --source {tree}" in said
    assert valhalla_audit.verify(tmp_path / "my pack", tree).ok


def test_audit_says_how_many_more_there_are(tree):
    write(tree, {"pkg/more.py": "from . import _ext\n" + "".join(f"def f{n}(): _ext.push()\n" for n in range(60))})
    result = valhalla_audit.audit(tree)
    assert (len(result.chains), result.untraced) == (50, 11)


def command(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "valhalla_audit", *map(str, arguments)], text=True, **options)


def test_evidence_depends_on_neither_folder_nor_cache_nor_hash_seed(tmp_path):
    packs = []
    for seed, folder in enumerate(["one", "two [2] 目录", "one"]):
        shutil.copytree(DEMO, tmp_path / folder, dirs_exist_ok=True)
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "VALHALLA_CACHE": str(tmp_path / f"cache {folder}")}
        assert command("audit", tmp_path / folder, "-o", tmp_path / f"pack{seed}", env=environment).wait() == 0
        files = sorted(file for file in (tmp_path / f"pack{seed}/evidence").rglob("*") if file.is_file())
        packs.append({file.name: file.read_bytes() for file in files})
    assert packs[0] == packs[1] == packs[2]


def test_a_closed_pipe_is_no_traceback(tree):
    process = command(
        "trace", "Push", "--source", tree, "--format", "json", stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 141)


def test_help_imports_no_analysis():
    code = "import sys; from valhalla_audit.cli.app import build; build(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"rich", "networkx", "git", "pydot", "tree_sitter", "jinja2", "msgspec"} & set(loaded)
