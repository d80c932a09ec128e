import os
import subprocess
from pathlib import Path

import pytest
from demo_build import require
from msgspec.structs import replace
from small_pack import small_audit

from valhalla_audit.pack.render import render_runnable


@pytest.fixture
def pack(tmp_path):
    terms = small_audit(tmp_path / "source").terms
    folder = tmp_path / "a $pack"
    for path, data in render_runnable(replace(terms, version="1.2.3", libraries={"tree-sitter": "0.27.0"})).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def test_scripts_pass_shellcheck(pack):
    require("shellcheck")
    scripts = list(pack.rglob("*.sh"))
    assert len(scripts) == 3
    subprocess.run(["shellcheck", *scripts], check=True)


def test_dockerfiles_pass_hadolint(pack):
    require("hadolint")
    own = Path(__file__).parents[2] / "docker/Dockerfile"
    subprocess.run(["hadolint", pack / "docker/Dockerfile", own], check=True)


def test_versions_are_pinned(pack):
    assert "\nvalhalla-audit==1.2.3\ntree-sitter==0.27.0\n" in (pack / "docker/build_env.sh").read_text()


@pytest.mark.parametrize(("script", "options"), [("reproduce_call_chain.sh", []), ("verify_memory.sh", ["--memory"])])
def test_script_hands_the_command_to_replay_unchanged(pack, tmp_path, script, options):
    (tmp_path / "valhalla").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\nexit 1\n')
    (tmp_path / "valhalla").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    command = ["python", "-c", "print('$x; *')"]
    done = subprocess.run(["sh", pack / "scripts" / script, *command], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()) == (1, ["replay", str(pack), *options, "--", *command])
