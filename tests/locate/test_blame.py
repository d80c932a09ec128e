import pytest
from git_checkout import commit, git, write

from valhalla_audit.locate.blame import Blame, blame
from valhalla_audit.model.anchors import Place
from valhalla_audit.source.snapshot import Snapshot, open_tree

PATH = "src/算 [1].cc"


@pytest.fixture
def history(tmp_path, monkeypatch):
    monkeypatch.setenv("VALHALLA_CACHE", str(tmp_path / "cache"))
    first = commit(tmp_path / "repo", {PATH: b"int a; // \xcb\xe3\r\nint b;\r\n"}, "First")
    return tmp_path / "repo", first, commit(tmp_path / "repo", {PATH: b"int a; // \xcb\xe3\r\nint c;\r\n"}, "Second")


def blamed(source, *lines, path=PATH, **options):
    found = blame(Snapshot(source), [Place(path, line) for line in lines], **options)
    return [(seen.status, seen.commit) for seen in found.values()]


def test_commit_author_and_date(history):
    repo, first, second = history
    assert blame(Snapshot(repo), [Place(PATH, 1)]) == {
        Place(PATH, 1): Blame("committed", first, "Test Author", "2024-01-02T03:04:05Z", "First")
    }
    assert blamed(repo / "src", 2, path=PATH[4:]) == [("committed", second)]
    assert blamed(open_tree(repo, first), 2) == [("committed", first)]


def test_edited_file_is_blamed_by_its_own_line_numbers(history):
    repo, first, second = history
    write(repo, {PATH: b"// new\nint a; // \xcb\xe3\nint c;\n", "added.cc": "int n;\n"})
    assert blamed(repo, 1, 2, 3) == [("uncommitted", ""), ("committed", first), ("committed", second)]
    assert blamed(repo, 1, path="added.cc") == [("uncommitted", "")]


def test_shallow_history_is_called_shallow_until_it_is_deepened(history, tmp_path):
    repo, first, second = history
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "shallow")
    assert blamed(tmp_path / "shallow", 1) == [("shallow", second)]
    git(tmp_path / "shallow", "fetch", "-q", "--unshallow")
    assert blamed(tmp_path / "shallow", 1) == [("committed", first)]


def test_partial_clone_fetches_nothing(history, tmp_path):
    git(history[0], "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", history[0].as_uri(), "partial")
    assert blamed(tmp_path / "partial", 1) == [("unavailable", "")]


def test_checkout_config_neither_runs_nor_breaks_blame(history, tmp_path):
    repo, first, _ = history
    write(repo, {".gitattributes": "* diff=spy filter=spy\n"})
    for key in ("diff.spy.textconv", "filter.spy.clean"):
        git(repo, "config", key, f"touch '{tmp_path}/ran'; cat")
    git(repo, "config", "blame.ignoreRevsFile", "missing")
    assert blamed(repo, 1) == [("committed", first)]
    assert not (tmp_path / "ran").exists()


def test_time_limit_and_cache(history):
    repo, first, _ = history
    assert blamed(repo, 1, seconds=0) == blamed(repo, 1, retry=False) == [("out of time", "")]
    assert blamed(repo, 1) == blamed(repo, 1, seconds=0) == [("committed", first)]


def test_plain_folder_has_no_blame(tmp_path):
    assert blamed(write(tmp_path, {PATH: "int a;\n"}), 1) == []
