import multiprocessing
import shutil

import pytest
from git_checkout import commit, git, write

from valhalla_audit.model.errors import InputError
from valhalla_audit.model.revision import Revision
from valhalla_audit.source.git import public_address
from valhalla_audit.source.snapshot import Snapshot, open_tree

FILES = {"a.py": "a = 1\n", "lib/b.cc": "int b;\n", "lib/empty.h": "", "tests/t.py": "", ".gitignore": "build/\n"}
CODE = ["a.py", "lib/b.cc", "lib/empty.h"]


@pytest.fixture
def repo(tmp_path):
    commit(tmp_path / "repo", FILES)
    return tmp_path / "repo"


def head(folder):
    return git(folder, "rev-parse", "HEAD")


def reasons(snapshot):
    return {row.path: row.reason for row in snapshot.skipped if row.path != "tests/t.py"}


def test_dirty_checkout_names_the_audited_files_that_differ(repo):
    assert Snapshot(repo).revision == Revision(commit=head(repo))
    write(repo, {"a.py": "a = 2\n", "new.cc": "", "build/gen.cc": "", "tests/t.py": "x", "notes.txt": ""})
    (repo / "lib/b.cc").unlink()
    snapshot = Snapshot(repo)
    assert list(snapshot.files) == ["a.py", "lib/empty.h", "new.cc"]
    assert snapshot.revision.differing == ("a.py", "lib/b.cc", "new.cc")


def test_clutter_in_left_out_folders_changes_no_row(repo):
    before = Snapshot(repo).skipped
    write(repo, {"env/pyvenv.cfg": "", "env/lib/m.py": "", "tests/scratch.py": ""})
    (repo / "tests/t.py").unlink()
    snapshot = Snapshot(repo)
    assert (list(snapshot.files), snapshot.skipped, snapshot.revision.differing) == (CODE, before, ())


def test_line_ends_are_no_difference(repo):
    commit(repo, {"dos.cc": "int d;\r\n"})
    before = Snapshot(repo).files
    snapshot = Snapshot(write(repo, {"a.py": "a = 1\r\n", "dos.cc": "int d;\n"}))
    assert (snapshot.files, snapshot.revision.differing) == (before, ())


@pytest.mark.parametrize("rev", [None, "HEAD"])
def test_folder_inside_a_checkout(repo, rev):
    snapshot = Snapshot(open_tree(repo / "lib", rev))
    assert list(snapshot.files) == ["b.cc", "empty.h"]
    assert snapshot.revision == Revision(commit=head(repo), prefix="lib/")


def test_ignored_folder_is_a_plain_folder(repo):
    snapshot = Snapshot(write(repo / "build", {"gen.cc": ""}))
    assert (list(snapshot.files), snapshot.revision) == (["gen.cc"], Revision())


def test_repository_with_no_commit(tmp_path):
    git(write(tmp_path, {"a.py": ""}), "init", "-q")
    snapshot = Snapshot(tmp_path)
    assert (list(snapshot.files), snapshot.revision) == (["a.py"], Revision())


def test_revision_is_read_without_a_checkout(repo, tmp_path):
    first, files = head(repo), Snapshot(repo).files
    commit(repo, {"a.py": "a = 2\n"})
    git(tmp_path, "clone", "-q", "--bare", repo, "bare.git")
    for root in (repo, tmp_path / "bare.git"):
        snapshot = Snapshot(open_tree(root, "HEAD~1"))
        assert (snapshot.files, snapshot.revision, snapshot.line("a.py", 1)) == (files, Revision(commit=first), "a = 1")
    assert Snapshot(tmp_path / "bare.git").line("a.py", 1) == "a = 2"


def test_revision_can_be_read_in_worker_processes(repo):
    tree = open_tree(repo, "HEAD")
    expected = [tree.raw(path) for path in CODE]
    with multiprocessing.Pool(2) as pool:
        assert pool.map(tree.raw, CODE) == expected


@pytest.mark.parametrize("rev", ["nope", "--all", "", "HEAD:a.py", "^HEAD"])
def test_bad_revision_is_refused(repo, rev):
    with pytest.raises(InputError, match="no commit named"):
        open_tree(repo, rev)


def test_worktree_shallow_clone_and_sha256(repo, tmp_path):
    commit(repo)
    git(repo, "worktree", "add", "-q", tmp_path / "linked")
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "shallow")
    git(tmp_path, "init", "-q", "--object-format=sha256", "wide")
    commit(tmp_path / "wide", FILES)
    for name in ("linked", "shallow", "wide"):
        snapshot = Snapshot(tmp_path / name)
        assert (list(snapshot.files), snapshot.revision) == (CODE, Revision(commit=head(tmp_path / name)))
        assert snapshot.tree.repository.shallow == (name == "shallow")
        assert Snapshot(open_tree(tmp_path / name, "HEAD")).files == snapshot.files


def test_oversized_blob_does_not_disturb_the_next(repo, monkeypatch):
    monkeypatch.setattr("valhalla_audit.source.committed.SIZE_LIMIT", 100)
    monkeypatch.setattr("valhalla_audit.source.tree.SIZE_LIMIT", 100)
    commit(repo, {"big.h": " " * 200_000})
    snapshot = Snapshot(open_tree(repo, "HEAD"))
    assert (list(reasons(snapshot)), snapshot.line("lib/b.cc", 1)) == (["big.h"], "int b;")


@pytest.mark.parametrize("rev", [None, "HEAD"])
def test_submodule_is_read_when_present_and_named_when_not(repo, tmp_path, rev):
    commit(tmp_path / "part", {"k.cc": "int k;\n"})
    git(repo, "submodule", "add", "-q", tmp_path / "part", "part")
    commit(repo)
    snapshot = Snapshot(open_tree(repo, rev))
    assert (snapshot.line("part/k.cc", 1), snapshot.revision.differing) == ("int k;", ())
    git(tmp_path, "clone", "-q", repo, "clone")
    assert reasons(Snapshot(open_tree(tmp_path / "clone", rev))) == {"part/": "submodule that is not checked out"}
    commit(repo / "part", {"k.cc": "int moved;\n"})
    assert Snapshot(repo).revision.differing == ("part/k.cc",)


def test_sparse_checkout_names_what_it_lacks(repo):
    git(repo, "sparse-checkout", "set", "tests")
    snapshot = Snapshot(repo)
    assert reasons(snapshot) == dict.fromkeys(CODE[1:], "outside the sparse checkout")
    assert snapshot.revision.differing == ()


def test_missing_blob_is_named_and_not_fetched(repo, tmp_path):
    commit(repo, {"a.py": "a = 2\n"})
    git(repo, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", repo.as_uri(), "partial")
    snapshot = Snapshot(open_tree(tmp_path / "partial", "HEAD~1"))
    assert reasons(snapshot) == {"a.py": "content is missing from this clone"}
    assert list(snapshot.files) == CODE[1:]


def test_tracked_folder_replaced_by_a_link_is_not_followed(repo, tmp_path):
    shutil.move(repo / "lib", tmp_path / "elsewhere")
    (repo / "lib").symlink_to(tmp_path / "elsewhere")
    snapshot = Snapshot(repo)
    assert (list(snapshot.files), list(reasons(snapshot))) == (["a.py"], ["lib"])


def test_config_starts_no_program_and_nothing_is_written(repo, tmp_path):
    commit(repo, {".gitattributes": "* filter=spy diff=spy\n"})
    spy = write(tmp_path, {"spy": f"#!/bin/sh\ntouch '{tmp_path}/ran'\n"}) / "spy"
    spy.chmod(0o755)
    for key in ("core.fsmonitor", "filter.spy.clean", "filter.spy.smudge", "diff.spy.textconv", "diff.external"):
        git(repo, "config", key, spy)
    write(repo, {"a.py": "a = 2\n"})
    before = {path: path.stat().st_mtime_ns for path in repo.rglob("*")}
    assert Snapshot(repo).revision.differing == ("a.py",)
    assert Snapshot(open_tree(repo, "HEAD")).line("a.py", 1) == "a = 1"
    assert not (tmp_path / "ran").exists()
    assert before == {path: path.stat().st_mtime_ns for path in repo.rglob("*")}


def test_variables_set_for_a_git_hook_do_not_redirect(repo, tmp_path, monkeypatch):
    commit(tmp_path / "other", {"other.py": ""})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    assert list(Snapshot(repo).files) == list(Snapshot(open_tree(repo, "HEAD")).files) == CODE


def test_repository_of_another_user_is_explained(repo, monkeypatch):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", "/dev/null")
    with pytest.raises(InputError, match="another user owns"):
        open_tree(repo)


def test_remote_comes_without_credentials(repo):
    assert open_tree(repo).remote == ""
    git(repo, "remote", "add", "origin", "https://me:token@example.invalid/team/repo.git")
    assert open_tree(repo).remote == "https://example.invalid/team/repo.git"


@pytest.mark.parametrize(
    ("address", "public"),
    [
        ("git@example.invalid:team/repo.git", "ssh://example.invalid/team/repo.git"),
        ("https://me:to/k#en@example.invalid:8443/repo?key=1", "https://example.invalid:8443/repo"),
        ("/srv/repo", ""),
        ("../repo", ""),
        ("file:///srv/repo", ""),
        ("C:/repo", ""),
    ],
)
def test_public_address(address, public):
    assert public_address(address) == public
