import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from demo_build import require
from git_checkout import commit, git, write
from markdown_it import MarkdownIt
from msgspec.structs import replace
from shelf_project import TREE, edit
from support import run

from valhalla_audit.gate.formats import as_github, as_markdown
from valhalla_audit.gate.outcome import AffectedApi, ChangeImpact, Decision, block
from valhalla_audit.model.anchors import Step

ROOT = Path(__file__).parents[2]
HOSTILE = "a`b <img src=x> [x](y) *z* @all #1 100%\n::error::`c`"
TRAP = Decision(
    passed=False,
    base="0" * 40,
    prefix="",
    blocks=[block("rule", "", Step("a,b:c.cc", 1), HOSTILE, HOSTILE, (Step("d.cc", 2, HOSTILE),))],
    notes=[HOSTILE],
    impact=ChangeImpact(1, [], [AffectedApi(HOSTILE, "e.py", 1, (HOSTILE,))], False),
)


def break_chain(source):
    edit(source / "csrc/store.cc", "return Reserve(count);", "return count;")


@pytest.fixture(scope="module")
def printed(tmp_path_factory, gated):
    """What the command prints for a broken chain, in a folder within a repository."""
    source = tmp_path_factory.mktemp("repository") / "lib"
    commit(write(source, {**TREE, "valhalla.toml": (gated / "valhalla.toml").read_text()}).parent)
    break_chain(source)

    def output(name):
        done = run("gate", source, "--base", "HEAD", "--format", name)
        assert done.exit_code == 1
        return done.stdout

    return output


def test_text_gives_the_place_the_fix_and_the_impact(printed):
    lines = printed("text").splitlines()
    assert lines[0].startswith("csrc/store.cc:9: gate.broken-chain: the required chain from shelf.api.stock")
    assert lines[4].startswith("  fix: restore the call")
    assert lines[5:7] == [
        "impact: 1 public Python API and 1 binding can reach the 1 changed native function",
        "  shelf.api.stock  (shelf::Grow)",
    ]


def test_json_has_everything(printed):
    decision = json.loads(printed("json"))
    assert (decision["passed"], decision["prefix"], decision["blocks"][0]["line"]) == (False, "lib/", 9)
    assert decision["impact"]["apis"][0]["api"] == "shelf.api.stock"


def test_sarif_has_the_chain_as_a_code_flow_with_paths_from_the_repositorys_root(printed):
    (result,) = json.loads(printed("sarif"))["runs"][0]["results"]
    flow = result["codeFlows"][0]["threadFlows"][0]["locations"]
    uris = [step["location"]["physicalLocation"]["artifactLocation"]["uri"] for step in flow]
    assert uris == ["lib/shelf/api.py", "lib/csrc/glue.cc", "lib/csrc/store.cc"]
    assert "To fix it: restore the call" in result["message"]["text"]


def test_annotations_stand_on_the_repositorys_paths(printed):
    assert printed("github").startswith("::error file=lib/csrc/store.cc,line=9,title=gate.broken-chain::the required")


def test_source_text_starts_no_workflow_command():
    lines = "\n".join(as_github(TRAP)).splitlines()
    assert [line.split()[0] for line in lines] == ["::error", "::warning", "::notice", "gate:"]
    assert lines[0].startswith("::error file=a%2Cb%3Ac.cc,line=1,title=rule::")
    assert "100%25" in lines[0]


def test_source_text_stays_text_in_markdown():
    tokens = [child for token in MarkdownIt().parse("\n".join(as_markdown(TRAP))) for child in token.children or ()]
    assert {token.type for token in tokens} == {"text", "code_inline", "strong_open", "strong_close"}
    assert not set("@#<[*") & set("".join(token.content for token in tokens if token.type == "text"))


def test_code_before_a_comma_stays_one_span():
    decision = replace(TRAP, blocks=[], notes=["`p`, the last pointer, goes"])
    assert "<code>p</code>, the last" in MarkdownIt().render("\n".join(as_markdown(decision)))


def test_the_hook_passes_a_clean_tree_and_stops_a_fault(work, monkeypatch):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    monkeypatch.chdir(work)
    arguments = [*hook["entry"].split()[1:], *hook["args"]]
    assert run(*arguments).exit_code == 0
    break_chain(work)
    git(work, "add", "-A")
    assert run(*arguments).exit_code == 1


def test_the_actions_script_fetches_the_base_and_writes_each_output(work, tmp_path):
    require("bash")
    base = git(work, "rev-parse", "HEAD")
    break_chain(work)
    commit(work)
    git(tmp_path, "clone", "-q", "--depth=1", work.as_uri(), "shallow clone")
    write(tmp_path, {"valhalla/bin/valhalla": f'#!/bin/sh\nexec "{sys.executable}" -m valhalla_audit "$@"\n'})
    (tmp_path / "valhalla/bin/valhalla").chmod(0o755)
    script = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]["run"]
    inputs = {"SOURCE": "shallow clone", "BASE": base, "SARIF": "out.sarif", "GITHUB_STEP_SUMMARY": "summary.md"}
    environment = os.environ | inputs | {"RUNNER_TEMP": str(tmp_path)}
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stdout[:27]) == (1, b"::error file=csrc/store.cc,")
    assert (tmp_path / "summary.md").read_text().startswith("## Valhalla gate: 1 block")
    assert len(json.loads((tmp_path / "out.sarif").read_text())["runs"][0]["results"]) == 1
