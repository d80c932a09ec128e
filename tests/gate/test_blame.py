"""The gate blames the change, and nothing that came by another way."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from git_checkout import IDENTITY, commit, git, write
from support import run

from valhalla_audit.gate.decision import decide
from valhalla_audit.model.errors import CannotCheckError

ROOT = Path(__file__).parents[2]
LEAK = "#include <stdlib.h>\nvoid lose() { void *p = malloc(1); }\n"


@pytest.fixture
def merged(work):
    """A harmless branch, merged onto a main that has since gained a leak."""
    git(work, "checkout", "-qb", "change")
    commit(work, {"README": "words\n"})
    git(work, "checkout", "-q", "main")
    commit(work, {"csrc/lose.cc": LEAK})
    git(work, "checkout", "-q", "--detach")
    git(work, "merge", "-q", "--no-ff", "change")
    return work


def test_the_base_of_a_merge_commit_is_its_first_parent(merged):
    decision = decide(merged, None)
    assert (decision.passed, decision.base) == (True, git(merged, "rev-parse", "main"))
    git(merged, "checkout", "-q", "change")
    assert run("gate", merged).exit_code == 2


def test_the_action_takes_the_first_parent_over_a_stale_base(merged, tmp_path):
    git(merged, "branch", "merge")
    git(tmp_path, "clone", "-q", "--depth=1", "-b", "merge", merged.as_uri(), "clone")
    write(tmp_path, {"valhalla/bin/valhalla": f'#!/bin/sh\nexec "{sys.executable}" -m valhalla_audit "$@"\n'})
    (tmp_path / "valhalla/bin/valhalla").chmod(0o755)
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    given = {"SOURCE": "clone", "BASE": "", "STATED": git(merged, "rev-parse", "main~1"), "SARIF": ""}
    given |= {"GITHUB_EVENT_NAME": "pull_request", "GITHUB_SHA": git(merged, "rev-parse", "HEAD")}
    environment = os.environ | given | {"RUNNER_TEMP": str(tmp_path), "GITHUB_STEP_SUMMARY": "summary.md"}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stdout.decode()) == (
        0,
        f"gate: passed against {git(merged, 'rev-parse', 'main')[:12]}\n",
    )


def test_what_the_base_has_mended_since_is_not_held_against_the_change(work):
    fork = commit(work, {"csrc/lose.cc": LEAK})
    ahead = commit(work, {"csrc/lose.cc": ""})
    git(work, "checkout", "-q", "HEAD~1")
    decision = decide(work, ahead)
    assert (decision.passed, decision.base) == (True, fork)
    assert "has moved on" in decision.notes[0]


def test_only_what_is_staged_is_judged(registered):
    write(registered, {"shelf/scratch.py": "def broken(:\n", "csrc/lose.cc": LEAK})
    (registered / "evidence/api_mapping.csv").unlink()
    assert decide(registered, None, staged=True).passed
    git(registered, "add", "csrc/lose.cc")
    write(registered, {"csrc/lose.cc": ""})
    assert [each.path for each in decide(registered, None, staged=True).blocks] == ["csrc/lose.cc"]


def test_the_hook_sees_what_commit_all_would_commit_and_lets_a_first_commit_in(tmp_path):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    words = [*hook["entry"].split()[1:], *hook["args"]]
    git(tmp_path, "init", "-q")
    write(
        tmp_path, {".git/hooks/pre-commit": f'#!/bin/sh\nexec "{sys.executable}" -m valhalla_audit {" ".join(words)}\n'}
    )
    (tmp_path / ".git/hooks/pre-commit").chmod(0o755)
    commit(tmp_path, {"a.c": "int x;\n"})
    write(tmp_path, {"a.c": LEAK})
    done = subprocess.run(
        ["git", "commit", "-am", "Lose"], cwd=tmp_path, env=os.environ | IDENTITY, capture_output=True
    )
    assert (done.returncode, b"memory-leak" in done.stderr) == (1, True)


def test_a_sparse_checkout_cannot_be_checked_but_its_index_can(work):
    git(work, "status")
    git(work, "sparse-checkout", "set", "shelf")
    with pytest.raises(CannotCheckError, match="outside the sparse checkout"):
        decide(work, "HEAD")
    assert decide(work, None, staged=True).passed


def test_a_finding_with_no_line_has_none_in_its_note(work):
    waiver = '[[waiver]]\nrule = "memory-leak"\npath = "csrc/lose.cc"\nreason = "known"\n'
    commit(work, {"valhalla.toml": 'extends = ["more.toml"]\n', "more.toml": waiver, "csrc/lose.cc": LEAK})
    write(work, {"csrc/lose.cc": ""})
    assert decide(work, "HEAD").notes[0].startswith("unused-waiver is new")
