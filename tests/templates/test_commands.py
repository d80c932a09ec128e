import re
import shutil

import pytest
from demo_build import DEMO
from support import audit, run

from valhalla_audit.pipeline.project import open_project
from valhalla_audit.pipeline.requirements import anchor_requirements


@pytest.fixture
def bare_demo(tmp_path):
    return shutil.copytree(DEMO, tmp_path / "demo", ignore=shutil.ignore_patterns("valhalla.toml", "*.so", "build"))


def test_list_marks_what_applies(tmp_path):
    (tmp_path / "setup.py").write_text("from torch.utils.cpp_extension import CppExtension")
    assert re.search(r"pytorch .*\n +applies to .*setup\.py", run("template", "list", "--source", tmp_path).output)


def test_show_prints_the_parts_too():
    assert "# ==== mindspore/operators ====" in run("template", "show", "mindspore").output


def test_check_fails_on_an_example_that_does_not_hold(tmp_path):
    text = (DEMO / "valhalla.toml").read_text()
    assert run("template", "check", DEMO / "valhalla.toml").exit_code == 0
    (tmp_path / "wrong.toml").write_text(text.replace("key = 0", "key = 1"))
    result = run("template", "check", tmp_path / "wrong.toml")
    assert result.exit_code == 1
    assert re.search(r"wrong\.toml:\d+: registry\[1\]: its example gives \['cpu -> AbsKernel::Launch'\]", result.output)


def test_init_proposes_the_registry_that_the_demo_has(bare_demo):
    assert run("init", bare_demo).exit_code == 0
    file = bare_demo / "valhalla.toml"
    file.write_text(re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", file.read_text()))
    with open_project(bare_demo) as project:
        (registry,) = project.plan.settings.registry
    assert (registry.macro, registry.key, registry.target) == (("EMBER_REGISTER_KERNEL",), 0, 2)
    assert registry.runs == ("Launch",)


def test_init_replaces_nothing(bare_demo):
    (bare_demo / "valhalla.toml").write_text("# mine")
    assert run("init", bare_demo).exit_code == 2
    assert (bare_demo / "valhalla.toml").read_text() == "# mine"


def test_a_requirement_is_anchored_from_python_to_the_kernel():
    with open_project(DEMO) as project:
        (row,) = anchor_requirements(project)
    assert (row.status, row.native_path) == ("reached", "csrc/kernels/matmul.cpp")
    assert row.python_signature.startswith("ember.nn.Net(self")


def test_a_selector_that_matches_nothing_is_never_reached(tmp_path):
    sketch = """
    --- valhalla.toml
    requirement = [
      { id = "a", text = "t", python = ["app.main"], native = ["unused", "gone"] },
      { id = "b", text = "t", python = ["app.gone"] },
      { id = "c", text = "t", native = ["un*"] },
    ]
    --- app.py
    def main(size=3): ...
    --- lib.cc
    void unused() {}
    """
    rows = audit(tmp_path, sketch).requirements
    assert [(row.requirement, row.status, row.python_signature, row.native_symbol) for row in rows] == [
        ("a", "no match", "", "gone"),
        ("a", "not reached", "app.main(size=3)", "unused"),
        ("b", "no match", "", ""),
        ("c", "located", "", "unused"),
    ]


def test_the_tutorial_does_what_it_says(bare_demo):
    page = (DEMO.parents[1] / "docs/guides/writing-a-template.md").read_text()
    (bare_demo / "valhalla.toml").write_text("\n".join(re.findall(r"```toml\n(.*?)```", page, re.DOTALL)))
    printed = run("trace", "ember.ops.MatMul", "--source", bare_demo).output
    promised = re.search(r"no other kernel:\n\n```\n(.*?)\n```", page, re.DOTALL)[1]
    assert [line for line in promised.split("\n") if line not in printed] == []
    assert "Relu" not in printed


@pytest.mark.parametrize(("init", "package"), [("", "fast"), ("from fast import f", "glue")])
def test_init_suggests_an_entry_in_what_users_import(tmp_path, init, package):
    (tmp_path / "glue").mkdir()
    (tmp_path / "glue/__init__.py").write_text(init)
    (tmp_path / "glue/bind.cc").write_text('void f() {}\nPYBIND11_MODULE(fast, m) { m.def("f", &f); }')
    assert run("init", tmp_path).exit_code == 0
    assert f'# entries = ["{package}.function"]' in (tmp_path / "valhalla.toml").read_text()
