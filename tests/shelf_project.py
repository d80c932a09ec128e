"""A small project, with the means to change it, to forge its pack, and to read what verify and gate say."""

from msgspec.structs import replace

from valhalla_audit.gate.decision import decide
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.manifest import decode_manifest, encode_manifest, is_sealed
from valhalla_audit.pack.reader import read_pack
from valhalla_audit.pack.render import render
from valhalla_audit.pack.writer import write_pack
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.plan import Request

TREE = {
    "valhalla.toml": 'entries = ["shelf.api.stock"]\n',
    "shelf/__init__.py": "",
    "shelf/api.py": """\
from shelf import _native


def stock(count):
    return _native.grow(count)


def clear():
    return _native.shrink()
""",
    "csrc/store.h": """\
namespace shelf {
int Grow(int count);
int Shrink();
}
""",
    "csrc/store.cc": """\
#include "store.h"
#include <cstdlib>

namespace shelf {
static int Reserve(int count) {
  return count * 2;
}

int Grow(int count) {
  // Shrink() is never called from here.
  return Reserve(count);
}

int Shrink() {
#ifdef SHELF_DEBUG
  void *scratch = malloc(16);
#endif
  return 0;
}
}
""",
    "csrc/glue.cc": """\
#include <pybind11/pybind11.h>
#include "store.h"

PYBIND11_MODULE(_native, m) {
  m.def("grow", &shelf::Grow, "=1+1");
  m.def("shrink", &shelf::Shrink);
}
""",
    "csrc/uncited.cc": "// Nothing here yet.\n",
}


def audit(source, pack, request=None, rev=None, forge=None, plan=None, **options):
    """`forge` may change the result before it is drawn, so that every file of the pack tells the same lie.

    `plan` may change the plan before it is run.
    """
    with open_project(source, request or Request(), rev) as project:
        chosen = plan(project.plan) if plan else project.plan
    with open_project(source, Request(), rev, plan=chosen) as project:
        result = run_audit(project)
        context = ViewContext(forge(result) if forge else result, project.plan, project.snapshot)
        return write_pack(context, pack, render(context), **options)


def edit(file, old, new):
    data = file.read_bytes()
    assert old.encode() in data
    file.write_bytes(data.replace(old.encode(), new.encode(), 1))


def append(file, text):
    file.write_text(file.read_text() + text)


def reseal(pack, **terms):
    """Rewrites the manifest to match the files, with other terms if given."""
    files = read_pack(pack)
    manifest = replace(decode_manifest(files["manifest.json"]), **terms)
    sealed = {path: data for path, data in files.items() if is_sealed(path)}
    (pack / "manifest.json").write_bytes(encode_manifest(manifest, sealed))


def statuses(verification):
    return [level.status for level in verification.levels]


def problems(verification, level):
    (found,) = (each for each in verification.levels if each.name == level)
    return [f"{problem.file}:{problem.row}: {problem.message}" for problem in found.problems]


def blocks(work):
    return [(block.rule.removeprefix("gate."), block.path, block.line) for block in decide(work, "HEAD").blocks]
