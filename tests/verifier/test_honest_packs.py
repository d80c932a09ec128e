import json
import shutil

import pytest
from git_checkout import commit, git, write
from shelf_project import TREE, audit, edit, problems, reseal, statuses
from typer.testing import CliRunner

import valhalla_audit
from valhalla_audit.cli.app import build
from valhalla_audit.model.errors import CannotCheckError, InputError
from valhalla_audit.pack.layout import REACH_FILES
from valhalla_audit.pack.manifest import FORMAT
from valhalla_audit.pack.observations import Observation, add_observations
from valhalla_audit.templates.plan import Request
from valhalla_audit.verifier import verify

ALL_PASSED = ["passed"] * 4


def command(*arguments):
    return CliRunner().invoke(build(), ["verify", *map(str, arguments)])


@pytest.mark.parametrize("name", ["pack", "pack.zip", "pack.tar.gz"])
def test_each_form_passes_every_level(source, tmp_path, name):
    audit(source, tmp_path / name)
    outcome = verify(tmp_path / name, source)
    assert (statuses(outcome), outcome.exit_code, outcome.notes) == (ALL_PASSED, 0, [])


def test_a_quick_pack_is_rerun_as_quick_and_passes_with_a_note(source, tmp_path):
    pack = tmp_path / "pack"
    assert CliRunner().invoke(build(), ["audit", str(source), "-o", str(pack), "--quick"]).exit_code == 0
    assert not any((pack / file).exists() for file in REACH_FILES)
    outcome = verify(pack, source)
    assert statuses(outcome) == ALL_PASSED
    assert "the pack was made with --quick" in outcome.notes[0]


def test_the_library_leaves_out_the_reach_only_when_quick(source):
    assert valhalla_audit.audit(source, quick=True).reach is None
    assert valhalla_audit.audit(source).reach.paths.starts.keys() == {"shelf.api.stock", "shelf.api.clear"}


def test_without_source_it_says_no_more_than_it_checked(pack):
    done = command(pack, "--format", "json")
    assert done.exit_code == 0
    levels = json.loads(done.stdout)["levels"]
    assert [level["status"] for level in levels] == ["passed", "passed", "not checked", "not checked"]


def test_the_readme_gives_the_output_of_its_own_check(pack, source):
    done = command(pack, "--source", source)
    assert done.exit_code == 0
    assert f"$ valhalla verify . --source SOURCE\n{done.stdout}```" in (pack / "README.md").read_text()


def test_the_command_names_the_file_and_row_and_exits_1(pack, source):
    edit(pack / "evidence/api_mapping.csv", "shelf::Shrink", "shelf::Shrunk")
    done = command(pack, "--source", source)
    assert done.exit_code == 1
    assert "  evidence/api_mapping.csv row 3: changed: shelf._native.shrink" in done.stdout


def test_a_pack_kept_inside_the_checkout_passes(source):
    audit(source, source / "audit")
    assert statuses(verify(source / "audit", source)) == ALL_PASSED


def test_a_pack_from_an_lf_checkout_passes_against_a_crlf_one(pack, source, tmp_path):
    git(tmp_path, "clone", "-q", "-c", "core.autocrlf=true", source, "windows")
    assert b"\r\n" in (tmp_path / "windows/csrc/store.cc").read_bytes()
    assert statuses(verify(pack, tmp_path / "windows")) == ALL_PASSED


def test_a_checkout_that_has_moved_on_is_read_at_the_packs_commit(pack, source):
    commit(source, {"csrc/store.cc": "int Other();\n"})
    outcome = verify(pack, source)
    assert statuses(outcome) == ALL_PASSED
    assert "not the checkout's files" in outcome.notes[0]


def test_a_pack_of_a_revision_is_not_held_to_edits_in_the_checkout(source, tmp_path):
    edit(source / "csrc/store.cc", "count * 2", "count * 3")
    audit(source, tmp_path / "pack", rev="HEAD")
    assert statuses(verify(tmp_path / "pack", source)) == ALL_PASSED


def test_a_pack_of_an_edited_checkout_passes_there_and_not_on_the_commit(source, tmp_path):
    edit(source / "csrc/store.cc", "count * 2", "count * 3")
    audit(source, tmp_path / "pack")
    assert verify(tmp_path / "pack", source).ok
    git(source, "checkout", "--", ".")
    differs = "manifest.json:0: csrc/store.cc differs from the commit in the pack only"
    assert differs in problems(verify(tmp_path / "pack", source), "rerun")


def test_a_copy_without_history_passes_but_does_not_confirm_the_commit(pack, source):
    shutil.rmtree(source / ".git")
    outcome = verify(pack, source)
    assert statuses(outcome) == ALL_PASSED
    assert "nothing shows that it is commit" in outcome.notes[0]


def test_a_shallow_clone_without_the_commit_gets_the_command_that_fetches_it(pack, source, tmp_path):
    audited = git(source, "rev-parse", "HEAD")
    commit(source)
    git(tmp_path, "clone", "-q", "--depth=1", source.as_uri(), "shallow")
    with pytest.raises(CannotCheckError) as caught:
        verify(pack, tmp_path / "shallow")
    assert caught.value.hint == f"run: git fetch --depth=1 origin {audited}"


def test_the_wrong_folder_of_the_repository_is_named(pack, source):
    assert "is about the folder '.'" in problems(verify(pack, source / "csrc"), "anchors")[0]


def test_a_source_that_is_not_there_is_bad_input(pack, tmp_path):
    with pytest.raises(InputError, match="no such folder"):
        verify(pack, tmp_path / "absent")


def test_observations_are_recorded_and_not_rechecked(pack, source):
    add_observations(pack, [Observation("Run", "", {"run.txt": b"seen"})])
    outcome = verify(pack, source)
    assert (statuses(outcome), outcome.notes) == (ALL_PASSED, ["observations: recorded, not re-checked"])


def test_extra_entries_and_extra_folders_hide_nothing(source, tmp_path):
    commit(source, {"tests/check.py": "def check():\n    pass\n"})
    audit(source, tmp_path / "pack", Request(entries=("shelf.api.clear",), include=("tests/",)))
    assert verify(tmp_path / "pack", source).exit_code == 0


def test_another_analysers_pack_gets_three_levels_and_todays_differences(pack, source):
    edit(pack / "evidence/api_mapping.csv", "'=1+1", "older")
    reseal(pack, analyser="0" * 64, version="0.0.1", plan={"settings": {"retired_key": 1}})
    assert verify(pack).exit_code == 0
    outcome = verify(pack, source, accept_plan=True)
    assert (statuses(outcome), outcome.exit_code) == (["passed", "passed", "passed", "not checked"], 3)
    assert any("doc is `older` where a fresh audit has `=1+1`" in problem for problem in problems(outcome, "rerun"))


def test_a_newer_format_asks_for_an_upgrade(pack):
    edit(pack / "manifest.json", f'"format": {FORMAT}', f'"format": {FORMAT + 1}')
    with pytest.raises(CannotCheckError, match=f"has format {FORMAT + 1}"):
        verify(pack)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
def test_awkward_names_and_encodings_pass(tmp_path, encoding):
    files = {
        **TREE,
        "csrc/=存 [1].cc": TREE["csrc/store.cc"].replace("(count);", "(count);  // 预留空间").encode(encoding),
    }
    del files["csrc/store.cc"]
    commit(write(tmp_path / "源 码", files))
    audit(tmp_path / "源 码", tmp_path / "包.zip", embed_sources=True)
    assert statuses(verify(tmp_path / "包.zip", tmp_path / "源 码")) == ALL_PASSED
