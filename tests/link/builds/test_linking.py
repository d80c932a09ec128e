"""What the build files change in a trace."""

import json

import pytest
from git_checkout import commit, write
from support import audit, check_trace, files_of, project, run, trace
from witnessing import check_witnessed, witnessed_audit

import valhalla_audit
from valhalla_audit.model.errors import InputError

TWO_MODULES = """
--- csrc/blur.cpp
#include <torch/extension.h>
void blur() {}  // reaches
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &blur); }  // reaches
--- csrc/crop.cpp
#include <torch/extension.h>
void crop() {}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("run", &crop); }
"""
USER = "--- lab/__init__.py\nfrom . import _blur\ndef start(): _blur.run()\n"
BUILDS = {
    "setuptools": """--- setup.py
from torch.utils import cpp_extension
cpp_extension.CppExtension("lab._blur", ["csrc/blur.cpp"])
cpp_extension.CppExtension("lab._crop", ["csrc/crop.cpp"])
""",
    "CMake": """--- CMakeLists.txt
include(modules.cmake)
--- modules.cmake
pybind11_add_module(_blur csrc/blur.cpp)
pybind11_add_module(_crop csrc/crop.cpp)
""",
    "Meson": """--- meson.build
py.extension_module('_blur', 'csrc/blur.cpp', subdir: 'lab')
py.extension_module('_crop', 'csrc/crop.cpp', subdir: 'lab')
""",
    "pyproject": """--- pyproject.toml
[tool.setuptools]
ext-modules = [{name = "lab._blur", sources = ["csrc/blur.cpp"]}, {name = "lab._crop", sources = ["csrc/crop.cpp"]}]
""",
    "stated": """--- valhalla.toml
extension = [{name = "lab._blur", sources = ["csrc/blur.cpp"]}, {name = "lab._crop", sources = ["csrc/crop.cpp"]}]
""",
}
each_build = pytest.mark.parametrize("build", BUILDS.values(), ids=list(BUILDS))


@each_build
def test_the_build_names_a_module(tmp_path, build):
    check_witnessed(tmp_path, TWO_MODULES + USER + build, "lab.start")


@each_build
def test_warm_equals_cold_after_an_edit_to_a_build_file(tmp_path, monkeypatch, build):
    swapped = build.replace("blur.cpp", "@").replace("crop.cpp", "blur.cpp").replace("@", "crop.cpp")
    tree = tmp_path / "tree"
    audit(tree, TWO_MODULES + USER + build)
    warm = audit(tree, swapped)
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cold"))
    assert warm == audit(tree, swapped)
    assert {"blur", "crop"} & {node.name for node in trace(tree, "", "lab.start").nodes} == {"crop"}


def test_a_module_that_is_compiled_on_first_use(tmp_path):
    sketch = f"""{TWO_MODULES}
--- lab/__init__.py
from torch.utils.cpp_extension import load
blurring = load(name="blurring", sources=["csrc/blur.cpp"])
cropping = load(name="cropping", sources=["csrc/crop.cpp"])
def start(): blurring.run()
"""
    check_witnessed(tmp_path, sketch, "lab.start")


def test_each_subclass_of_a_class_compiles_its_own_module(tmp_path):
    sketch = f"""{TWO_MODULES}
--- lab/recipes.py
class Recipe:
    def compile(self):
        from torch.utils.cpp_extension import load
        return load(name=self.NAME, sources=self.files())
    def module(self): return self.compile()
class Blurring(Recipe):
    NAME = "blurring"
    def files(self): return ["csrc/blur.cpp"]
class Cropping(Recipe):
    NAME = "cropping"
    def files(self): return ["csrc/crop.cpp"]
--- lab/__init__.py
from .recipes import Blurring
def start(): Blurring().module().run()
"""
    chain = next(each for each in witnessed_audit(tmp_path, sketch).chains if each.entry == "lab.start")
    assert {"blur", "crop"} & {node.name for node in chain.nodes} == {"blur"}


TWINS = """
--- csrc/work.h
void work();
--- csrc/start.cpp
#include "work.h"
void start() { work(); }
--- csrc/fast.cpp
#include "work.h"
void work() {}  // reaches
--- csrc/slow.cpp
#include "work.h"
void work() {}
"""
TWO_TARGETS = "--- CMakeLists.txt\nadd_library(one csrc/start.cpp csrc/fast.cpp)\nadd_library(two csrc/slow.cpp)\n"


def reached(chain):
    return sorted(node.path for node in chain.nodes[1:])


def test_a_call_leads_to_the_definition_in_its_own_target(tmp_path):
    assert reached(trace(tmp_path, TWINS, "start")) == ["csrc/fast.cpp", "csrc/slow.cpp"]
    assert check_witnessed(tmp_path, TWINS + TWO_TARGETS, "start").edges[0].confidence == "exact"


@pytest.mark.parametrize(
    "script",
    [
        "add_library(one csrc/start.cpp csrc/fast.cpp)",
        "add_library(one csrc/start.cpp)\nadd_library(two csrc/fast.cpp)\nadd_library(three csrc/slow.cpp)",
    ],
    ids=["one is in no target", "none is in the caller's"],
)
def test_a_definition_stays_unless_the_build_rules_it_out(tmp_path, script):
    chain = trace(tmp_path, f"{TWINS}--- CMakeLists.txt\n{script}", "start")
    assert reached(chain) == ["csrc/fast.cpp", "csrc/slow.cpp"]


@pytest.mark.parametrize(
    ("header", "build"),
    [
        ("csrc/shapes.cuh", ""),
        ("api/shapes.cuh", "--- CMakeLists.txt\ninclude_directories(api)\nadd_library(one csrc/start.cpp)\n"),
    ],
)
def test_a_header_of_the_tree_in_angle_brackets(tmp_path, header, build):
    sketch = f"""
--- {header}
void draw(int n);
--- csrc/start.cpp
#include <shapes.cuh>
extern "C" void start(int n) {{ draw(n); }}
--- csrc/shapes.cu
#include <shapes.cuh>
__global__ void draw_all(int n) {{}}  // reaches
void draw(int n) {{ draw_all<<<1, 1>>>(n); }}  // reaches
--- spare/shapes.cuh
inline void draw(int n) {{}}
{build}"""
    check_witnessed(tmp_path, sketch, "start")


def test_a_system_header_is_not_a_neighbour_of_its_name(tmp_path):
    with project(tmp_path, "--- csrc/string.h\n--- csrc/a.cpp\n#include <string.h>\n") as opened:
        assert opened.linker.cpp.includes.direct("csrc/a.cpp") == []


def test_an_include_folder_settles_which_header_is_meant(tmp_path):
    sketch = """
        --- new/shapes.h
        inline void draw() {}  // reaches
        --- old/shapes.h
        inline void draw() {}
        --- csrc/start.cpp
        #include "shapes.h"
        void start() { draw(); }
        --- CMakeLists.txt
        add_library(one csrc/start.cpp)
        target_include_directories(one PRIVATE new)
    """
    check_trace(tmp_path, sketch, "start")


@pytest.mark.parametrize("rev", [None, "HEAD"])
def test_a_link_to_a_folder_is_a_package(tmp_path, rev):
    sketch = """
        --- lab/__init__.py
        from .recipes.blur import make
        def start(): make()
        --- shared/__init__.py
        --- shared/blur.py
        def make(): ...
        --- spare/blur.py
        def make(): ...
    """
    (write(tmp_path, files_of(sketch)) / "lab/recipes").symlink_to("../shared")
    commit(tmp_path)
    done = run("trace", "lab.start", "--source", tmp_path, "--format", "json", *(["--rev", rev] if rev else []))
    assert [node["path"] for node in json.loads(done.stdout)["nodes"]] == ["lab/__init__.py", "shared/blur.py"]


def database(folder, entry):
    """Beside the tree, with `start.cpp` and `fast.cpp` in one target."""
    targets = {"start": "one", "fast": "one", "slow": "two"}
    return write(folder, {"compile_commands.json": json.dumps([entry(*each) for each in targets.items()])})


def by_cmake(name, target):
    file = f"/build/lab/csrc/{name}.cpp"
    command = f"c++ -o CMakeFiles/{target}.dir/{name}.o -c {file}"
    return {"directory": "/build/lab/out", "file": file, "command": command}


def by_meson(name, target):
    return {"directory": "/lab/out", "file": f"../csrc/{name}.cpp", "command": "c++", "output": f"{target}.p/{name}.o"}


def on_windows(name, target):
    file = rf"C:\My code\lab\csrc\{name}.cpp"
    return {"directory": r"C:\My code\lab", "file": file, "command": rf'cl.exe /DPART={target} /c "{file}"'}


def with_arguments(name, target):
    return {"directory": "/lab", "file": f"csrc/{name}.cpp", "arguments": ["c++", "-D", f"PART={target}"]}


@pytest.mark.parametrize("entry", [by_cmake, by_meson, on_windows, with_arguments])
def test_a_compilation_database_from_another_machine_gives_the_targets(tmp_path, entry):
    file = database(tmp_path / "out", entry) / "compile_commands.json"
    check_trace(tmp_path / "tree", TWINS, "start", {"compile_commands": (str(file),)})


def test_the_commands_take_a_database_and_the_pack_does_not_need_it(tmp_path):
    tree = write(tmp_path / "tree", files_of(TWINS))
    option = "--compile-commands", database(tmp_path / "out", by_cmake)
    assert "slow.cpp" not in run("trace", "start", "--source", tree, *option).stdout
    assert run("impact", "csrc/slow.cpp", "--source", tree, *option).exit_code == 0
    assert run("audit", tree, "--entry", "start", "-o", tmp_path / "pack", *option).exit_code == 0
    (tmp_path / "out/compile_commands.json").unlink()
    assert "/build/lab" not in (tmp_path / "pack/manifest.json").read_text()
    assert "slow.cpp" not in (tmp_path / "pack/evidence/call_chain.json").read_text()
    assert valhalla_audit.verify(tmp_path / "pack", tree).exit_code == 3
    assert valhalla_audit.verify(tmp_path / "pack", tree, accept_plan=True).ok


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "cannot read"),
        ("", "is not a compilation database"),
        ('{"file": "csrc/fast.cpp"}', "is not a compilation database"),
        ('[{"directory": "/lab"}]', "is not a compilation database.*file"),
        ("[" * 5000, "is not a compilation database"),
        ("[]", "compiles no file of this source"),
        ('[{"file": "/other/main.cpp"}]', "compiles no file of this source"),
        ('[{"file": "csrc/fast.cpp", "command": "c++ \\"open"}]', "has a command that cannot be read"),
    ],
    ids=range(8),
)
def test_a_bad_database_is_refused_by_name(tmp_path, text, message):
    file = write(tmp_path, {} if text is None else {"commands.json": text}) / "commands.json"
    with pytest.raises(InputError, match=message) as raised:
        trace(tmp_path / "tree", TWINS, "start", {"compile_commands": (str(file),)})
    assert "commands.json" in str(raised.value)


def test_a_macro_of_the_build_is_cited_where_the_script_defines_it(tmp_path):
    sketch = """
--- a.cpp
void fast() {}  // reaches
void start() { WORK(); }
--- CMakeLists.txt
add_library(a a.cpp)
target_compile_definitions(a PRIVATE WORK=fast)
"""
    (edge,) = check_witnessed(tmp_path, sketch, "start").edges
    assert [(step.path, step.line) for step in edge.via] == [("CMakeLists.txt", 2)]


def test_a_stated_extension_whose_sources_match_nothing_is_refused(tmp_path):
    write(tmp_path, {"a.cpp": "", "valhalla.toml": '[[extension]]\nname = "lab._c"\nsources = ["src/*.cpp"]\n'})
    with pytest.raises(InputError, match=r"lab\._c match no file"):
        valhalla_audit.audit(tmp_path, tmp_path / "pack")


def test_an_extension_does_not_answer_for_another_package_s_of_the_same_name(tmp_path):
    sketch = """
--- lab/__init__.py
from lab import _C
import torch._C
def run(): _C.work(); torch._C.work()
--- lab/all.cpp
void own() {}  // reaches
PYBIND11_MODULE(_C, m) { m.def("work", &own); }  // reaches
--- projects/mask/mask/__init__.py
from mask import _C
--- projects/mask/mask/all.cpp
void other() {}
PYBIND11_MODULE(_C, m) { m.def("work", &other); }
--- projects/mask/setup.py
from setuptools import Extension
Extension("mask._C", ["mask/all.cpp"])
"""
    assert [stop.name for stop in check_trace(tmp_path, sketch, "lab.run").stops] == ["torch._C.work"]


def test_of_two_copies_of_a_module_the_one_that_the_project_never_adds_is_not_called(tmp_path):
    sketch = """
    --- CMakeLists.txt
    add_subdirectory(jit/new)
    --- jit/CMakeLists.txt
    add_library(jit OBJECT other.cpp)
    --- jit/init.cpp
    #include <pybind11/pybind11.h>
    static void before() {}
    PYBIND11_MODULE(core, m) { m.def("run", &before); }
    --- jit/new/CMakeLists.txt
    add_library(jit OBJECT init.cpp)
    --- jit/new/init.cpp
    #include <pybind11/pybind11.h>
    static void now() {}  // reaches
    PYBIND11_MODULE(core, m) { m.def("run", &now); }  // reaches
    --- app.py
    import core
    def start(): core.run()
    """
    check_trace(tmp_path, sketch, "app.start")
