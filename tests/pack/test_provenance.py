from functools import partial

import pytest
from markdown_it import MarkdownIt
from sketch import context_of, sketch

from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.operators import Registration
from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.markdown import code
from valhalla_audit.pack.views import provenance
from valhalla_audit.templates.plan import Plan

COMMIT = "ab" * 20
BLOB = f"https://gitee.com/acme/slab/blob/{COMMIT}"
GROW = Binding("slab.grow", "function", "slab::Grow", "pybind11", "src/core.cc", 2, "lib/grow.cc", 1)


def last_line(folder, files=None, differing=(), **fields):
    files = {"lib/grow.cc": "void Grow() {}\n", **(files or {})}
    revision = Revision(commit=COMMIT, differing=differing)
    context = context_of(folder, files, Plan(link_base="https://gitee.com/acme/slab"), revision=revision, **fields)
    ((_, page),) = provenance.files(context)
    return page.decode().splitlines()[-1]


def test_a_binding_links_to_its_glue_and_its_function(tmp_path):
    assert last_line(tmp_path, bindings=[GROW]) == (
        f"- `slab.grow` is bound at [`src/core.cc:2`]({BLOB}/src/core.cc#L2) to `slab::Grow` "
        f"([`lib/grow.cc:1`]({BLOB}/lib/grow.cc#L1)), at commit `abababababab`."
    )


def test_an_entry_links_to_its_kernels(tmp_path):
    line = last_line(tmp_path, chains=[sketch("api/python > bind/glue > run > launch/kernel/cpu")])
    assert f"can reach `launch` on `cpu` ([`src/core.cc:4`]({BLOB}/src/core.cc#L4))" in line


def test_an_edited_file_is_named_without_a_link(tmp_path):
    line = last_line(tmp_path, differing=("lib/grow.cc",), bindings=[GROW])
    assert line.endswith("(`lib/grow.cc:1`), with uncommitted changes to commit `abababababab`.")


def test_a_file_of_a_submodule_is_named_without_a_link(tmp_path):
    assert "(`lib/grow.cc:1`)" in last_line(
        tmp_path, {".gitmodules": '[submodule "x"]\n\tpath = lib\n'}, bindings=[GROW]
    )


@pytest.mark.parametrize("text", ["a`b", "``", "<script>", "[x](y)", "__init__", "a\\"])
def test_source_text_stays_text(text):
    (token,) = MarkdownIt().parseInline(code(text))[0].children
    assert (token.type, token.content) == ("code_inline", text)


def test_an_operator_links_to_a_kernel_on_each_back_end(tmp_path):
    row = partial(Registration, operator="Grow", registry="kernels", path="src/core.cc", line=2, kernel_line=1)
    operators = [
        row(backend="cpu", kernel="OnCpu", kernel_path="lib/grow.cc"),
        row(backend="cpu", variant="Sparse", kernel="Sparsely", kernel_path="src/core.cc"),
        row(backend="gpu"),
    ]
    assert last_line(tmp_path, operators=operators) == (
        f"- `Grow` is computed by `OnCpu` on `cpu` ([`lib/grow.cc:1`]({BLOB}/lib/grow.cc#L1)) and 1 other, "
        "at commit `abababababab`."
    )
