import os
import pickle

import pytest
from git_checkout import write

from valhalla_audit.model.errors import InputError
from valhalla_audit.source import digests, folder, tree
from valhalla_audit.source.snapshot import Snapshot, open_tree


def reasons(snapshot):
    return {row.path: row.reason for row in snapshot.skipped}


def test_code_is_told_from_the_rest(tmp_path):
    names = ["a.py", "a.pyi", "B.CPP", "ops.yaml", "fast.pyx.in", "fast.rs", "wrap.i", "v1.c/README", "testing/k.cu"]
    snapshot = Snapshot(write(tmp_path, dict.fromkeys(names, "x\n")))
    assert {path: file.language for path, file in snapshot.files.items()} == {
        **dict.fromkeys(("B.CPP", "testing/k.cu", "wrap.i"), "cpp"),
        **dict.fromkeys(("a.py", "fast.pyx.in"), "python"),
        "a.pyi": "stub",
    }
    assert snapshot.others == ["fast.rs", "ops.yaml", "v1.c/README"]
    assert reasons(snapshot) == {"fast.rs": "Rust is not analysed"}
    assert snapshot.line("fast.rs", 1) == "x"
    assert snapshot.line("a.py", 0) == snapshot.line("a.py", 9) == snapshot.revision.commit == ""


def test_default_folders_environments_and_packs_are_left_out(tmp_path):
    names = ["a.py", "x/tests/t.py", "env/pyvenv.cfg", "env/lib/m.py"]
    pack = {"out/manifest.json": '{\r\n  "tool": "valhalla"}', "out/sources/a.py": ""}
    root = write(tmp_path / "tests", dict.fromkeys(names, "") | pack | {"x/manifest.json": "{}"})
    assert reasons(Snapshot(root)) == {"env/lib/m.py": "virtual environment", "x/tests/t.py": "left out by default"}
    assert list(Snapshot(root, include=["*"]).files) == ["a.py", "env/lib/m.py", "x/tests/t.py"]


@pytest.mark.parametrize("glob", ["vendor", "vendor/", "vendor/*", "vendor/**", "./vendor"])
def test_include_brings_back_and_exclude_has_the_last_word(tmp_path, glob):
    write(tmp_path, dict.fromkeys(["a.py", "vendor/z/b.cc", "vendor/z/b_test.cc"], ""))
    snapshot = Snapshot(tmp_path, [glob], ["*_test.cc"])
    assert list(snapshot.files) == ["a.py", "vendor/z/b.cc"]
    assert reasons(snapshot) == {"vendor/z/b_test.cc": "excluded"}


def test_what_cannot_be_read_is_a_named_gap(tmp_path, monkeypatch):
    monkeypatch.setattr(tree, "SIZE_LIMIT", 2**20)
    root = write(tmp_path / "src", {"a.cc": "int a;", "big.h": b" " * (2**20 + 1), "blob.inc": bytes(64)})
    write(tmp_path, {"outside.cc": "int secret;"})
    for link, target in {"out.cc": "../outside.cc", "loop.cc": "loop.cc", "again": ".", "same.cc": "a.cc"}.items():
        (root / link).symlink_to(target)
    os.mkfifo(root / "pipe.cc")
    snapshot = Snapshot(root)
    assert list(snapshot.files) == ["a.cc"]
    assert reasons(snapshot) == {
        **dict.fromkeys(["out.cc", "loop.cc", "again", "same.cc"], tree.LINK),
        "big.h": "larger than 1 MiB",
        "blob.inc": "binary file",
        "pipe.cc": "not a regular file",
    }
    assert snapshot.raw("same.cc") == b"int a;"
    for path in ("out.cc", "loop.cc", "pipe.cc", "../outside.cc", str(tmp_path / "outside.cc")):
        with pytest.raises(InputError, match="cannot read") as caught:
            snapshot.raw(path)
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_file_without_permission_is_a_named_gap(tmp_path, monkeypatch):
    write(tmp_path, {"a.cc": "", "locked.cc": ""})
    real_open = os.open

    def refuse(name, flags):  # chmod would not stop root
        if name.endswith("locked.cc"):
            raise PermissionError(13, "Permission denied")
        return real_open(name, flags)

    monkeypatch.setattr(os, "open", refuse)
    assert reasons(Snapshot(tmp_path)) == {"locked.cc": "permission denied"}


def test_odd_names_are_read_or_spelt_out(tmp_path):
    fit = ["-x.cc", "a [1].cc", "目录/算\u3000子.cc"]
    write(tmp_path, dict.fromkeys([*fit, "new\nline.cc", os.fsdecode(b"\xcb\xe3.cc")], ""))
    snapshot = Snapshot(tmp_path)
    assert list(snapshot.files) == fit
    assert list(reasons(snapshot)) == ["\\xcb\\xe3.cc", "new\\nline.cc"]


def test_file_that_changes_during_the_run_is_an_error(tmp_path):
    snapshot = Snapshot(write(tmp_path, {"a.cc": "int a;"}))
    write(tmp_path, {"a.cc": "int b;"})
    with pytest.raises(InputError, match=r"a\.cc changed while"):
        snapshot.text("a.cc")


@pytest.mark.parametrize(
    ("name", "rev", "message"),
    [("nowhere", None, "no such folder"), ("a.py", None, "is a file"), (".", "HEAD", "not in a git repository")],
)
def test_bad_source_is_refused(tmp_path, name, rev, message):
    with pytest.raises(InputError, match=message):
        open_tree(write(tmp_path, {"a.py": ""}) / name, rev)


class TestRememberedDigests:
    @pytest.fixture
    def root(self, tmp_path, monkeypatch):
        monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(digests, "_WORTH_REMEMBERING", 1)
        monkeypatch.setattr(folder, "SETTLED_NS", 0)
        return write(tmp_path / "src", {"a.cc": "int a;"})

    def files_read(self, root, **options):
        opened, read = open_tree(root), []
        real = opened.raw
        opened.raw = lambda path: read.append(path) or real(path)
        Snapshot(opened, **options)
        return read

    def test_unchanged_file_is_read_once_unless_rereading(self, root):
        assert [self.files_read(root), self.files_read(root)] == [["a.cc"], []]
        assert self.files_read(root, reread=True) == ["a.cc"]

    def test_file_that_was_just_written_is_never_remembered(self, root, monkeypatch):
        monkeypatch.setattr(folder, "SETTLED_NS", 10**12)
        assert self.files_read(root) == self.files_read(root) == ["a.cc"]

    def test_edit_that_restores_size_and_time_is_seen(self, root):
        before, status = Snapshot(root).digest("a.cc"), (root / "a.cc").stat()
        while (root / "a.cc").stat().st_ctime_ns == status.st_ctime_ns:
            write(root, {"a.cc": "int b;"})
        os.utime(root / "a.cc", ns=(status.st_atime_ns, status.st_mtime_ns))
        assert Snapshot(root).digest("a.cc") != before

    def test_damaged_or_unwritable_cache_changes_nothing(self, root, tmp_path, monkeypatch):
        digest = Snapshot(root).digest("a.cc")
        (record,) = (tmp_path / "cache").glob("*")
        record.write_bytes(record.read_bytes().replace(digest.encode(), b"0" * 64))
        assert Snapshot(root).digest("a.cc") == digest
        monkeypatch.setenv("VALHALLA_CACHE", str(record / "below a file"))
        assert Snapshot(root).digest("a.cc") == digest
