"""What each kind of build file says of a source: its module, its macros and its include folders."""

import pytest
from support import project

from valhalla_audit.model.errors import InputError

SOURCES = ("csrc/a.cpp", "csrc/b.cu", "csrc/deep/c.cpp", "spare/decoy.cpp")
TREE = "".join(f"--- {path}\n" for path in SOURCES)
A, AB, AC = ["csrc/a.cpp"], ["csrc/a.cpp", "csrc/b.cu"], ["csrc/a.cpp", "csrc/deep/c.cpp"]
SETUP = "--- setup.py\nimport glob, os\nfrom pathlib import Path\nfrom setuptools import Extension, setup\n"
CMAKE, MESON = "--- CMakeLists.txt\n", "--- meson.build\n"


def modules(folder, sketch):
    """The sources of each module."""
    found = {}
    with project(folder, TREE + sketch) as opened:
        for path in SOURCES:
            for name in {each.module for each in opened.linker.cpp.includes.builds.of(path)}:
                found.setdefault(name, []).append(path)
    return found


@pytest.mark.parametrize(
    ("script", "sources"),
    [
        ('setup(ext_modules=[Extension("lab._c", ["csrc/a.cpp", "csrc/b.cu"])])', AB),
        ('Extension(sources=[os.path.join("csrc", "a.cpp")], name="lab" + "._c")', A),
        ('files = ["csrc/a.cpp"]\nif os.getenv("GPU"):\n    files += ["csrc/b.cu"]\nExtension("lab._c", files)', AB),
        ('files = ["csrc/a.cpp"]\nfiles.append("csrc/b.cu")\nExtension("lab._c", files)', AB),
        ('Extension("lab._c", [f"csrc/{name}" for name in ("a.cpp", "b.cu")])', AB),
        ('Extension("lab._c", sorted(glob.glob("csrc/*.cpp")))', A),
        ('Extension("lab._c", glob.glob("csrc/**/*.cpp", recursive=True))', AC),
        ('here = Path(__file__).parent\nExtension("lab._c", [str(p) for p in (here / "csrc").rglob("*.cpp")])', AC),
        ('here = os.path.dirname(os.path.abspath(__file__))\nExtension("lab._c", [here + "/csrc/a.cpp"])', A),
        ('from pybind11.setup_helpers import Pybind11Extension as Made\nMade("lab._c", ["csrc/a.cpp"])', A),
        ('import shapes\nshapes.Extension("other", ["spare/decoy.cpp"])\nExtension("lab._c", ["csrc/a.cpp"])', A),
    ],
)
def test_setuptools(tmp_path, script, sources):
    assert modules(tmp_path, SETUP + script) == {"lab._c": sources}


def test_a_helper_declares_an_extension_for_each_of_its_callers(tmp_path):
    sketch = f"""{SETUP}
from building.native import extension
setup(ext_modules=[extension("_c", "csrc"), extension("_spare", "spare")])
--- building/native.py
from glob import glob
from torch.utils.cpp_extension import CUDAExtension
def found_in(folder): return glob(folder + "/*.cpp") + glob(folder + "/*.cu")
def extension(name, folder): return CUDAExtension(name=f"lab.{{name}}", sources=found_in(folder))
"""
    assert modules(tmp_path, sketch) == {"lab._c": AB, "lab._spare": ["spare/decoy.cpp"]}


@pytest.mark.parametrize(
    ("script", "sources"),
    [
        ("pybind11_add_module(_c csrc/a.cpp csrc/b.cu)", AB),
        ('ADD_LIBRARY(_c MODULE "csrc/a.cpp" # spare/decoy.cpp\n #[[\nspare/decoy.cpp ]])', A),
        ("nanobind_add_module(_c NB_STATIC csrc/a.cpp)\ntarget_sources(_c PRIVATE csrc/b.cu)", AB),
        ("set(S spare/decoy.cpp)\nset(S csrc/a.cpp)\nlist(APPEND S csrc/b.cu)\nPython_add_library(_c ${S})", AB),
        ("if(GPU)\n set(S csrc/b.cu)\nelse()\n set(S csrc/a.cpp)\nendif()\npybind11_add_module(_c ${S})", AB),
        ("set(S csrc/a.cpp)\nif(X)\n set(S spare/decoy.cpp)\n return()\nendif()\npybind11_add_module(_c ${S})", A),
        ("pybind11_add_module(_c csrc/a.cpp)\nreturn()\npybind11_add_module(late spare/decoy.cpp)", A),
        ("file(GLOB S CONFIGURE_DEPENDS csrc/*.cpp)\npybind11_add_module(_c ${S})", A),
        ("file(GLOB_RECURSE S ${PROJECT_SOURCE_DIR}/csrc/*.cpp)\npybind11_add_module(_c ${S})", AC),
        ("foreach(F a.cpp b.cu)\n list(APPEND S csrc/${F})\nendforeach()\npybind11_add_module(_c ${S})", AB),
        ("pybind11_add_module(core csrc/a.cpp)\nset_target_properties(core PROPERTIES OUTPUT_NAME _c)", A),
        ("pybind11_add_module(_c csrc/a.cpp $<$<BOOL:${GPU}>:csrc/b.cu>)", AB),
        ("add_subdirectory(csrc)\n--- csrc/CMakeLists.txt\npybind11_add_module(_c a.cpp deep/c.cpp)", AC),
        ("function(more)\n set(S csrc/a.cpp PARENT_SCOPE)\nendfunction()\nmore()\npybind11_add_module(_c ${S})", A),
        ("macro(more F)\n list(APPEND S ${F})\nendmacro()\nmore(csrc/a.cpp)\npybind11_add_module(_c ${S})", A),
        ("file(GLOB S csrc/*.c*)\nlist(REMOVE_ITEM S csrc/b.cu)\npybind11_add_module(_c ${S})", AB),
    ],
)
def test_cmake(tmp_path, script, sources):
    assert modules(tmp_path, CMAKE + script) == {"_c": sources}


def test_a_cmake_function_from_an_included_file(tmp_path):
    sketch = f"""{CMAKE}
include(cmake/modules.cmake)
lab_module(_c SOURCES csrc/a.cpp csrc/b.cu SKIPPED spare/decoy.cpp)
lab_module(_deep SOURCES csrc/deep/c.cpp)
--- cmake/modules.cmake
function(lab_module NAME)
  cmake_parse_arguments(PARSE_ARGV 1 GIVEN "" "" "SOURCES;SKIPPED")
  Python_add_library(${{NAME}} MODULE ${{GIVEN_SOURCES}})
endfunction()
"""
    assert modules(tmp_path, sketch) == {"_c": AB, "_deep": ["csrc/deep/c.cpp"]}


@pytest.mark.parametrize(
    ("script", "sources"),
    [
        ("py.extension_module('_c', 'csrc/a.cpp', 'csrc/b.cu', subdir: 'lab')", AB),
        ("py.extension_module(\n  '_c',  # it's\n  sources : ['csrc' / 'a.cpp'],\n  subdir : 'lab',\n)", A),
        ("s = ['csrc/a.cpp']\nif gpu\n  s += 'csrc/b.cu'\nendif\npy.extension_module('_c', s, subdir: 'lab')", AB),
        ("s = gpu ? 'csrc/b.cu' : 'csrc/a.cpp'\npy.extension_module('_c', s, subdir: 'lab')", AB),
        ("subdir('csrc')\npy.extension_module('_c', s, subdir: 'lab')\n--- csrc/meson.build\ns = files('a.cpp')", A),
        (
            "s = []\nforeach f : ['a.cpp', 'b.cu']\n  s += 'csrc' / f\nendforeach\n"
            "py.extension_module('_c', s, subdir: 'lab')",
            AB,
        ),
        (
            "if gpu\n  s = ['csrc/b.cu']\nelse\n  s = ['csrc/a.cpp']\nendif\n"
            "py.extension_module('_c', s, subdir: 'lab')",
            AB,
        ),
    ],
)
def test_meson(tmp_path, script, sources):
    assert modules(tmp_path, MESON + script) == {"lab._c": sources}


def test_pyproject(tmp_path):
    sketch = '--- pyproject.toml\n[tool.setuptools]\next-modules = [{name = "lab._c", sources = ["csrc/a.cpp"]}]\n'
    assert modules(tmp_path, sketch) == {"lab._c": A}
    assert modules(tmp_path, sketch.replace("}]", "")) == {}


def test_a_stated_extension_stands_in_place_of_the_declared_one(tmp_path):
    sketch = f"""{SETUP}
Extension("lab._c", ["spare/decoy.cpp"])
Extension("lab._gpu", ["csrc/b.cu"])
--- valhalla.toml
[[extension]]
name = "lab._c"
sources = ["csrc/**/*.cpp"]
"""
    assert modules(tmp_path, sketch) == {"lab._c": AC, "lab._gpu": ["csrc/b.cu"]}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('name = "lab/_c"\nsources = ["a.cpp"]', "not the dotted name of a module"),
        ('name = "lab._c"\nsources = []', "needs the paths of its 'sources'"),
        ('name = "lab._c"\nsource = ["a.cpp"]', "source"),
    ],
)
def test_a_mistake_in_a_stated_extension_names_its_place(tmp_path, table, message):
    with pytest.raises(InputError, match=rf"valhalla\.toml:\d+: .*{message}"):
        modules(tmp_path, f"--- valhalla.toml\n[[extension]]\n{table}\n")


@pytest.mark.parametrize(
    "sketch",
    [
        SETUP + 'Extension("_c", ["csrc/a.cpp"], define_macros=[("SPACE", "lab")], include_dirs=["api"])',
        SETUP + 'Extension("_c", ["csrc/a.cpp"], extra_compile_args={"cxx": ["-DSPACE=lab"]}, include_dirs=["api"])',
        CMAKE + "add_definitions(-DSPACE=lab)\ninclude_directories(SYSTEM api)\nadd_library(c csrc/a.cpp)",
        CMAKE + "add_library(c csrc/a.cpp)\ntarget_compile_definitions(c PRIVATE SPACE=lab)\n"
        "target_include_directories(c PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/api>)",
        MESON
        + "library('c', 'csrc/a.cpp', cpp_args: ['-DSPACE=lab'], include_directories: include_directories('api'))",
        '--- valhalla.toml\n[[extension]]\nsources = ["csrc/a.cpp"]\ndefines = ["SPACE=lab"]\ninclude_dirs = ["api"]',
    ],
)
def test_macros_and_include_folders(tmp_path, sketch):
    with project(tmp_path, TREE + sketch) as opened:
        builds = opened.linker.cpp.includes.builds
        assert (builds.define("SPACE", "csrc/a.cpp").body, builds.folders()) == ("lab", {"api"})
