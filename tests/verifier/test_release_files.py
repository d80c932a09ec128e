"""A pack, a register and a `valhalla.toml` as release 0.1.0 wrote and read them."""

import json
import shutil
import tomllib
import zipfile
from pathlib import Path

import msgspec
import pytest
from git_checkout import commit
from shelf_project import edit, statuses
from support import run

from valhalla_audit.gate.decision import decide
from valhalla_audit.pack.tables import read_table
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.templates.plan import Plan, Request
from valhalla_audit.verifier import verify

RELEASE = Path(__file__).parents[2] / "fixtures" / "release-0.1.0"
PACK = RELEASE / "pack.zip"


def packed(name):
    with zipfile.ZipFile(PACK) as archive:
        return archive.read(name)


def is_within(written, loaded):
    """Whether every value that a file gives is in what was made of it."""
    if isinstance(written, dict):
        return all(is_within(value, field(loaded, key)) for key, value in written.items())
    if isinstance(written, list):
        return all(any(is_within(each, other) for other in loaded or ()) for each in written)
    return written == loaded


def field(table, key):
    if not isinstance(table, msgspec.Struct):
        return table.get(key) if isinstance(table, dict) else None
    if key == table.__struct_config__.tag_field:
        return table.__struct_config__.tag
    names = dict(zip(table.__struct_encode_fields__, table.__struct_fields__, strict=True))
    return getattr(table, names[key]) if key in names else None


@pytest.fixture
def ember(tmp_path):
    folder = shutil.copytree(RELEASE / "ember", tmp_path / "ember", copy_function=shutil.copyfile)
    commit(folder)
    return folder


def test_the_pack_opens_without_its_source():
    assert statuses(verify(PACK)) == ["passed", "passed", "not checked", "not checked"]


def test_the_pack_holds_against_its_source(ember):
    outcome = verify(PACK, ember)
    assert statuses(outcome) == ["passed", "passed", "passed", "not checked"]
    assert "another analyser (0.1.0)" in outcome.levels[-1].summary


def test_the_pack_has_not_drifted_from_its_source(ember):
    assert verify(PACK, ember, drift=True).ok


def test_the_plan_that_the_pack_records_loads():
    plan = msgspec.convert(json.loads(packed("manifest.json"))["plan"], Plan)
    assert plan.settings.gate.register == "docs/bindings.csv"


def test_every_key_of_the_template_is_read(ember):
    written = tomllib.loads((ember / "valhalla.toml").read_text())
    with open_project(ember, Request()) as project:
        settings = project.plan.settings
    lost = [key for key, value in written.items() if not is_within(value, field(settings, key))]
    assert set(lost) <= {"description", "extends"}
    assert run("template", "check", ember / "valhalla.toml").exit_code == 0


def test_the_template_gives_the_same_verdicts_and_fingerprints(ember):
    with open_project(ember, Request()) as project:
        result = run_audit(project)
    released = {
        (row["rule"], row["verdict"], row["fingerprint"]) for row in json.loads(packed("evidence/findings.json"))
    }
    assert released <= {(each.rule, each.verdict, each.fingerprint) for each in result.findings}


def test_the_register_still_covers_its_bindings(ember):
    outcome = decide(ember, "HEAD")
    assert outcome.passed
    assert not outcome.notes


def test_the_register_still_blocks_a_new_binding(ember):
    edit(ember / "csrc/bindings.cpp", '  m.def("backend"', '  m.def("device", &ember::BackendName);\n  m.def("backend"')
    assert [block.rule for block in decide(ember, "HEAD").blocks] == ["gate.unregistered-binding"]


def test_an_update_keeps_the_names_of_the_register(ember):
    def names(folder):
        return {row["python_name"] for row in read_table((folder / "docs/bindings.csv").read_bytes())}

    assert decide(ember, "HEAD", update=True).passed
    assert names(ember) == names(RELEASE / "ember")
