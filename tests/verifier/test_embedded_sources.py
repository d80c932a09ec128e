import shutil

import pytest
from git_checkout import commit, git, write
from shelf_project import TREE, audit, edit, problems, reseal, statuses

from valhalla_audit.pack.reader import read_pack
from valhalla_audit.verifier import verify

PROVED_OFFLINE = ["passed", "passed", "passed", "not checked"]


def embedded(source, **options):
    audit(source, source.parent / "shipped", embed_sources=True, **options)
    return source.parent / "shipped"


def object_of(pack, source, name):
    return pack / "sources/objects" / git(source, "rev-parse", name)


def test_excerpts_are_proved_to_belong_to_the_commit_with_no_clone(source):
    head, pack = git(source, "rev-parse", "HEAD"), embedded(source)
    assert verify(pack, source).ok
    shutil.rmtree(source)
    outcome = verify(pack)
    assert statuses(outcome) == PROVED_OFFLINE
    assert outcome.levels[2].summary.endswith(f"belong to commit {head}")


def test_it_is_off_by_default_says_what_it_ships_and_ships_only_cited_files(pack, source, tmp_path):
    assert not (pack / "sources").exists()
    (notice,) = audit(source, tmp_path / "shipped", embed_sources=True)
    assert "ships 3 whole source files" in notice
    assert TREE["csrc/uncited.cc"].encode() not in read_pack(tmp_path / "shipped").values()


def test_a_folder_within_a_sha256_repository_is_proved(tmp_path):
    git(write(tmp_path / "repository/lib", TREE).parent, "init", "-q", "--object-format=sha256")
    commit(tmp_path / "repository")
    audit(tmp_path / "repository/lib", tmp_path / "pack", embed_sources=True)
    assert statuses(verify(tmp_path / "pack")) == PROVED_OFFLINE


def test_files_of_a_submodule_are_proved_through_its_commit(tmp_path):
    commit(tmp_path / "native", {path[5:]: text for path, text in TREE.items() if path.startswith("csrc/")})
    commit(tmp_path / "outer", {path: text for path, text in TREE.items() if not path.startswith("csrc/")})
    git(tmp_path / "outer", "submodule", "add", "-q", tmp_path / "native", "csrc")
    head = commit(tmp_path / "outer")
    assert verify(embedded(tmp_path / "outer")).levels[2].summary.endswith(f"belong to commit {head}")


def test_an_edited_file_is_not_said_to_belong_to_the_commit(source):
    edit(source / "csrc/store.cc", "count * 2", "count * 3")
    assert verify(embedded(source)).levels[2].summary.endswith("but for 1 edited file")


def test_a_plain_folder_is_not_said_to_have_a_commit(source):
    shutil.rmtree(source / ".git")
    assert verify(embedded(source)).levels[2].summary.endswith("but stand on no commit")


@pytest.mark.parametrize("name", ["HEAD", "HEAD:csrc", "HEAD:csrc/store.cc"])
def test_altered_git_object_with_rewritten_manifest_fails(source, name):
    pack = embedded(source)
    file = object_of(pack, source, name)
    file.write_bytes(file.read_bytes() + b"\n")
    reseal(pack)
    assert "does not match its id" in problems(verify(pack), "anchors")[0]
    assert verify(pack, source).exit_code == 1


def test_dropped_git_object_with_rewritten_manifest_fails(source):
    pack = embedded(source)
    object_of(pack, source, "HEAD:csrc/store.cc").unlink()
    reseal(pack)
    assert "is missing" in problems(verify(pack), "anchors")[0]


def test_forged_excerpt_fails_against_the_embedded_file(source):
    pack = embedded(source)
    edit(pack / "evidence/anchors.csv", "return Reserve(count);", "return Reserve(0);")
    reseal(pack)
    assert "reads `return Reserve(count);`" in problems(verify(pack), "anchors")[0]


def test_edited_file_passed_off_as_the_commits_fails(source):
    edit(source / "csrc/store.cc", "count * 2", "count * 3")
    pack = embedded(source)
    reseal(pack, differing=())
    assert statuses(verify(pack))[2] == "failed"


def test_file_smuggled_among_the_sources_fails(source):
    pack = write(embedded(source), {"sources/setup.py": "pass"})
    reseal(pack)
    assert problems(verify(pack, source), "anchors") == ["sources/setup.py:0: leads to no cited file"]
