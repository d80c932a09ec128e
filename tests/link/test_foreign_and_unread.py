"""Shared libraries that Python opens, and native code that is not read."""

import pytest
from git_checkout import write
from support import audit, project, trace

C = """
    --- src/cipher.c
    int start(void) { return 0; }
    int stop(void) { return 0; }
    int reset(void) { return 0; }
    int idle(void) { return 0; }
"""


def rows(folder, sketch):
    with project(folder, C + sketch) as opened:
        return [(row.python_name, row.mechanism) for row in opened.linker.bindings()]


def test_a_handle_that_helpers_in_other_modules_load(tmp_path):
    sketch = """
    --- loading.py
    import ctypes
    def open_library(name):
        return ctypes.CDLL(name)
    def load(name):
        for suffix in (".so", ".dll"):
            return open_library(name + suffix)
    --- cipher.py
    from loading import load
    _raw = load("cipher")
    def run():
        begin = _raw.start
        _raw["stop"]()
        getattr(_raw, "reset")()
    """
    assert rows(tmp_path, sketch) == [(f"cipher._raw.{name}", "ctypes") for name in ("reset", "start", "stop")]


def test_the_compiled_mode_of_cffi(tmp_path):
    sketch = """
    --- build.py
    import cffi
    ffi = cffi.FFI()
    ffi.set_source("pkg._cipher", '#include "cipher.h"')
    --- pkg/__init__.py
    from ._cipher import lib as native
    from . import _cipher
    def run():
        native.start()
        _cipher.lib.stop()
    """
    assert rows(tmp_path, sketch) == [("pkg.lib.stop", "cffi"), ("pkg.native.start", "cffi")]


def test_every_native_file_has_a_row(tmp_path):
    unread = {
        "a.rs": "Rust",
        "b.F90": "Fortran",
        "c.S": "Assembly",
        "d.m": "Objective-C",
        "e.h.in": "Templated C or C++",
    }
    read = ["m.cppm", "n.ixx", "t.txx", "u.icc"]
    files = dict.fromkeys([*unread, *read], "#include <a.h>\n") | {"matlab.m": "x = 1\n", "notes.txt.in": ""}
    write(tmp_path / "tree", files)
    (tmp_path / "tree/lib-2.1").symlink_to(tmp_path)
    assert {row.path: row.reason for row in audit(tmp_path / "tree", "").coverage} == {
        **{path: f"{language} is not analysed" for path, language in unread.items()},
        **dict.fromkeys(read, ""),
        "lib-2.1": "symbolic link, not followed",
    }


@pytest.mark.parametrize(
    ("language", "files"),
    [
        ("Rust", '--- Cargo.toml\n[lib]\nname = "_fast"\ncrate-type = ["cdylib"]\n--- src/lib.rs\n'),
        ("Rust", '--- rust/Cargo.toml\n--- pyproject.toml\n[tool.maturin]\nmodule-name = "pkg._fast"\n'),
        ("Fortran", "--- pkg/fast.pyf\n"),
        ("Objective-C++", '--- setup.py\nfrom setuptools import Extension\nExtension("pkg._fast", ["mac.mm"])\n'),
    ],
)
def test_a_call_into_an_unread_extension_names_its_language(tmp_path, language, files):
    sketch = f"--- pkg/__init__.py\nfrom ._fast import dumps\ndef main(): dumps()\n{files}"
    [stop] = trace(tmp_path, sketch, "pkg.main").stops
    assert stop.detail == f"the extension pkg._fast is written in {language}, which is not read"
