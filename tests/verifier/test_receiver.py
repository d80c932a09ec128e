"""What a receiver with no source is told, and can ask."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest
from git_checkout import commit, write
from markdown_it import MarkdownIt
from support import files_of, run

import valhalla_audit

RELEASED = Path(__file__).parents[2] / "fixtures/release-0.1.0/pack.zip"
TREE = files_of("""
--- lab/__init__.py
import core
def blur(x): return core.blur(x)
def crop(x): return core.crop(x)
--- core.cu
#include <pybind11/pybind11.h>
__global__ void blur_kernel() {}
__global__ void crop_kernel() {}
void blur() { blur_kernel<<<1, 1>>>(); }
void crop() { crop_kernel<<<1, 1>>>(); }
int lose(int early) { void *p = malloc(1); if (early) return 1; free(p); return 0; }
void odd() { 1 @ 2; }
PYBIND11_MODULE(core, m) {
  m.def("blur", &blur);
  m.def("crop", &crop);
}
""")


def packed(folder, files=TREE, *options):
    assert run("audit", write(folder / "tree", files), "-o", folder / "pack", *options).exit_code == 0
    return folder / "pack"


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return packed(tmp_path_factory.mktemp("old"))


def changes(old, new):
    result = run("diff", old, new, "--format", "json")
    found = json.loads(result.stdout)
    assert result.exit_code == found["differs"] == bool(found["changes"])
    return {(each["part"], each["change"], each["subject"]) for each in found["changes"]}, found["notes"]


def test_moved_lines_are_no_change(old, tmp_path):
    moved = {path: "\n\n" + text.replace("\nvoid", "\n// A remark.\nvoid") for path, text in TREE.items()}
    assert changes(old, packed(tmp_path, moved)) == (set(), [])


def test_each_kind_of_change_is_told(old, tmp_path):
    core = TREE["core.cu"].replace("{ crop_kernel<<<", "{ blur_kernel<<<").replace("if (early) return 1; ", "")
    files = TREE | {"core.cu": core.replace('"crop", &crop);', '"crop", &crop); m.def("odd", &odd);'), "more.c": ""}
    found, _ = changes(old, new := packed(tmp_path, files, "--exclude", "more.c"))
    assert found >= {
        ("bindings", "added", "core.odd"),
        ("reach", "added", "lab.crop -> blur_kernel (core.cu)"),
        ("reach", "removed", "lab.crop -> crop_kernel (core.cu)"),
        ("coverage", "added", "more.c"),
        ("plan", "added", 'exclude: "more.c"'),
    }
    assert [change for part, change, _ in found if part == "findings"] == ["removed"]
    assert "  + lab.crop -> blur_kernel (core.cu)" in run("diff", old, new).stdout


def test_a_name_stays_text_in_markdown(old, tmp_path):
    new = packed(tmp_path, TREE | {"<b>[x](y)`.c": ""})
    page = MarkdownIt().render(run("diff", old, new, "--format", "markdown").stdout)
    assert "<code>&lt;b&gt;[x](y)`.c</code>" in page


def test_the_released_format_opens_and_its_analyser_is_named(old):
    assert changes(RELEASED, RELEASED) == (set(), [])
    found, notes = changes(RELEASED, old)
    assert ("bindings", "added", "core.blur") in found
    assert "different analysers" in notes[0]
    assert "only the new pack says what each API reaches" in notes
    assert valhalla_audit.Pack(RELEASED).to_networkx().graph["entries"]


def test_a_damaged_pack_is_a_clear_error(old, tmp_path):
    copy = shutil.copytree(old, tmp_path / "copy")
    (copy / "evidence/findings.json").write_text("[")
    assert run("diff", old, copy).exit_code == run("diff", old, tmp_path / "absent").exit_code == 2


def test_what_is_left_out_or_waived_is_always_said(tmp_path):
    settings = '[[waiver]]\nrule = "memory-*"\nreason = "nobody minds"\n[[macro]]\nnames = ["X"]\nmeans = "mask"\n'
    files = TREE | {"leaky.c": "", "tests/a.c": "", "valhalla.toml": settings}
    pack = packed(tmp_path, files, "--exclude", "leak*", "-U", "DEBUG")
    told = [run("verify", pack, *source).stdout for source in ((), ("--source", tmp_path / "tree"))]
    for text in (*told, (pack / "README.md").read_text(), (pack / "report.html").read_text()):
        for words in ("leaves out 1 file: leaky.c", "-U DEBUG", "core.cu:6, because: nobody minds", "say of macro"):
            assert words in text
        assert "third-party code: 1 file" in text
    assert run("verify", pack).exit_code == 0


def test_a_pack_and_a_chain_become_networkx_graphs(old):
    graph = valhalla_audit.Pack(old).to_networkx()
    below = nx.descendants(graph, graph.graph["entries"]["lab.blur"])
    assert [graph.nodes[each]["name"] for each in below if graph.nodes[each]["role"] == "kernel"] == ["blur_kernel"]
    graph = valhalla_audit.trace("lab.crop", old.parent / "tree").to_networkx()
    assert [kind for _, _, kind in graph.edges(data="kind")] == ["call", "binding", "launch"]


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_a_script_needs_no_main_guard(tmp_path, method):
    commit(tmp_path / "tree", {"big.c": "void f(void) { char *p = malloc(1); }\n" + f"// {method}\n" * 9000})
    script = f"""
import multiprocessing
multiprocessing.set_start_method("{method}", force=True)
import valhalla_audit
print(len(valhalla_audit.audit("tree", rev="HEAD").findings))
"""
    write(tmp_path, {"script.py": script})
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.stdout, done.stderr) == ("1\n", "")


def test_an_edited_observation_is_kept(tmp_path):
    profile = write(tmp_path, {"open.json": '[{"ph":"X","name":"a","ts":1,"dur":2,"pid":1,"tid":1},\n'}) / "open.json"
    pack = packed(tmp_path, TREE, "--profile", profile)
    packed(tmp_path, TREE, "--profile", profile)
    assert not (tmp_path / "old-1-pack").exists()
    observed = next((pack / "observations").rglob("*.csv"))
    observed.write_text("my notes")
    packed(tmp_path, TREE, "--profile", profile)
    assert (tmp_path / "old-1-pack" / observed.relative_to(pack)).read_text() == "my notes"


def test_a_bad_glob_is_the_users_mistake(old):
    result = run("audit", old.parent / "tree", "-o", old.parent / "other", "--exclude", "*[a-Z].cc")
    assert (result.exit_code, "bad glob" in str(result.exception)) == (2, True)
