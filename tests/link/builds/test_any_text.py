"""Seeded checks that no text makes a reader of build files fail or run for ever."""

import json
import random
from contextlib import suppress

import pytest

from valhalla_audit.link.builds import cmake, meson
from valhalla_audit.link.builds.targets import matcher
from valhalla_audit.model.errors import InputError
from valhalla_audit.templates.compile_commands import extension_tables

NOISE = [*"()[]{}<>\"'#$\\;:?,=+/*\n\t\0é", "'''", "[[", "]]", "${", "$<", "..", "\n  "]
CMAKE_COMMANDS = """
    if elseif else endif foreach endforeach while endwhile function endfunction macro endmacro return f f set unset list
    file include add_subdirectory project add_library pybind11_add_module target_sources target_compile_definitions
    target_include_directories set_target_properties cmake_parse_arguments get_filename_component aux_source_directory
""".split()  # noqa: SIM905
CMAKE_ARGUMENTS = """
    f S ${S} ${S}${S} ${${S}} ${ARGN} $ENV{S} a.cpp *.cu ../b.cc . "" 1 ² APPEND TRANSFORM PREPEND GLOB GLOB_RECURSE
    PARENT_SCOPE CACHE IN LISTS ITEMS RANGE PARSE_ARGV MODULE OUTPUT_NAME DIRECTORY A=b $<TARGET_OBJECTS:f>
    CMakeLists.txt
""".split()  # noqa: SIM905
MESON_LINES = ["s = {}", "s += {}", "if {}", "else", "endif", "foreach s : {}", "foreach k, s : {}", "endforeach", "{}"]
MESON_VALUES = [
    *(
        "s",
        "s",
        "'a.cpp'",
        "''",
        "'.'",
        "1",
        "[{}, {}]",
        "{} + {}",
        "{} / {}",
        "x ? {} : {}",
        "files({})",
        "subdir({})",
    ),
    *("library({}, {})", "py.extension_module({}, sources: {}, subdir: {})", "library()", "{}[0]", "f'@s@.c'"),
]


def spoilt(text, chance):
    for _ in range(chance.choice((0, 0, 1, 5))):
        at = chance.randrange(len(text) + 1)
        text = text[:at] + chance.choice(NOISE) + text[at + chance.randrange(3) :]
    return text


def cmake_line(chance):
    return f"{chance.choice(CMAKE_COMMANDS)}({' '.join(chance.choices(CMAKE_ARGUMENTS, k=chance.randrange(6)))})"


def meson_line(chance):
    line = chance.choice(MESON_LINES)
    for _ in range(6):
        line = line.replace("{}", chance.choice(MESON_VALUES), 1)
    return line.replace("{}", "s")


def targets(reader, text):
    return list(reader.targets([reader.SCRIPT], lambda path: text if path == reader.SCRIPT else ""))


@pytest.mark.parametrize(("reader", "line"), [(cmake, cmake_line), (meson, meson_line)], ids=["CMake", "Meson"])
def test_any_script_gives_targets_inside_the_tree(monkeypatch, reader, line):
    monkeypatch.setattr(cmake, "MAX_COMMANDS", 500)
    chance, found = random.Random(1), []
    for _ in range(400):
        found += targets(reader, spoilt("\n".join(line(chance) for _ in range(chance.randrange(25))), chance))
    sources = [source for target in found for source in target.sources]
    assert len(sources) > 10
    assert not [each for each in sources if each.startswith(("/", "../")) or not matcher(each)]


@pytest.mark.parametrize(
    "text",
    [
        "function(f)\nf()\nf()\nendfunction()\nf()\n",
        "include(CMakeLists.txt)\nadd_subdirectory(.)\n",
        "set(S a b)\n" + "set(S ${S}${S} ${S})\n" * 12,
        "set(S a b c d e f g h i)\nset(S ${S}${S}${S}${S})\nset(T ${${${S}}}${${${S}}})\n",
        "foreach(A 1 2 3 4 5 6 7 8 9)\n" * 30 + "endforeach()\n" * 30,
        "if(A)\n" * 3000 + "endif()\n" * 3000,
        "function(f)\n" + "if(A)\n" * 90 + "f()\n" + "endif()\n" * 90 + "endfunction()\nf()\n",
        "set(S " + "${" * 3000 + "}" * 3000 + ")\n",
    ],
    ids=["recursion", "itself", "growth", "products", "loops", "nesting", "nested recursion", "references"],
)
def test_cmake_that_never_ends_keeps_the_targets_before_it(monkeypatch, text):
    monkeypatch.setattr(cmake, "MAX_COMMANDS", 3000)
    assert targets(cmake, "add_library(first a.cpp)\n" + text)[0].sources == ("a.cpp",)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("subdir('.')", id="itself"),
        pytest.param("library('second',\n  " + "#" * 80 + "\n  'b.cpp')", id="a banner"),
        pytest.param("s = ['a.c']\n" + "s += s + s\n" * 60, id="growth"),
        pytest.param("s = " + "[" * 3000 + "]" * 3000, id="nesting"),
        pytest.param("s = 'a'" + " + s" * 3000, id="a long sum"),
    ],
)
def test_meson_that_never_ends_keeps_the_targets_before_it(text):
    assert targets(meson, "library('first', 'a.cpp')\n" + text)[0].sources == ("a.cpp",)


def test_any_database_is_read_or_refused(tmp_path):
    chance, file, tables = random.Random(2), tmp_path / "compile_commands.json", []
    words = ["c++", "-D", "-DA=b", "-I", "-I..", "/I.", "-isystem", "-o", "x.p/a.o", "C:\\", "/", "", *NOISE]
    for _ in range(400):
        given = chance.choices(words, k=chance.randrange(6))
        entry = {"file": chance.choice(["a.cpp", "/x/a.cpp", "..\\a.cpp", ""]), "directory": chance.choice(words)}
        entry |= chance.choice([{"arguments": given}, {"command": " ".join(given)}, {"command": given}])
        file.write_text(spoilt(json.dumps([entry]), chance), encoding=chance.choice(["utf-8", "utf-8-sig", "utf-16"]))
        with suppress(InputError):
            tables += extension_tables(str(file), ["a.cpp"])
    assert len(tables) > 20
    assert {source for table in tables for source in table["sources"]} == {"a.cpp"}
