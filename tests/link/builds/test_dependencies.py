"""The libraries and submodules that build files state."""

from witnessing import witnessed_audit

from valhalla_audit.link.builds.dependencies import MAX_VARIANTS


def rows(tmp_path, sketch):
    found = witnessed_audit(tmp_path, f"--- app.py\n{sketch}").dependencies
    return [(each.name, each.kind, each.version, each.digest, each.url, each.line) for each in found]


def test_each_mirror_keeps_its_own_digest(tmp_path):
    sketch = """
--- cmake/zlib.cmake
set(RELEASE 1.3)
if(MIRROR)
  set(ADDRESS "https://mirror.example/${RELEASE}.tgz")
  set(SUM aa)
else()
  set(ADDRESS "https://user:secret@home.example/${RELEASE}.tgz?token=1")
  set(SUM bb)
endif()
add_package(zlib VER ${RELEASE} URL ${ADDRESS} SHA256 ${SUM})
"""
    assert rows(tmp_path, sketch) == [
        ("zlib", "download", "1.3", "sha256:aa", "https://mirror.example/1.3.tgz", 9),
        ("zlib", "download", "1.3", "sha256:bb", "https://home.example/1.3.tgz", 9),
    ]


def test_cmake_s_own_commands_and_submodules(tmp_path):
    sketch = """
--- CMakeLists.txt
FetchContent_Declare(fmt GIT_REPOSITORY https://home.example/fmt.git GIT_TAG ${FMT_TAG})
ExternalProject_Add(json URL https://home.example/json.zip URL_HASH SHA256=cc)
cmake_parse_arguments(PKG "" URL SHA256 ${ARGN})
--- third_party/other/CMakeLists.txt
FetchContent_Declare(theirs URL https://home.example/theirs.zip)
--- .gitmodules
[submodule "engine"]
\tpath = deps/engine
\turl = https://home.example/engine.git
\tbranch = stable
"""
    assert rows(tmp_path, sketch) == [
        ("deps/engine", "submodule", "stable", "", "https://home.example/engine.git", 1),
        ("fmt", "repository", "${FMT_TAG}", "", "https://home.example/fmt.git", 1),
        ("json", "download", "", "sha256:cc", "https://home.example/json.zip", 2),
    ]


def test_too_many_branches_leave_a_row_that_shows_its_variables(tmp_path):
    branches = "".join(f"if(A)\nset(V{number} x)\nendif()\n" for number in range(40))
    address = "".join(f"${{V{number}}}" for number in range(40))
    found = rows(tmp_path, f"--- CMakeLists.txt\n{branches}fetch(a URL {address})\n")
    assert len(found) <= MAX_VARIANTS
    assert found[-1][4] == address
