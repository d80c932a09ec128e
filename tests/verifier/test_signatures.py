import subprocess

import pytest
from demo_build import require
from shelf_project import audit, edit, problems, reseal

from valhalla_audit.model.errors import CannotCheckError, InputError
from valhalla_audit.pack.observations import Observation, add_observations
from valhalla_audit.verifier import verify

RUN = Observation("Run", "", {"run.txt": b"seen"})
NOT_THEIRS = ["manifest.json.sig:0: is not an allowed signer's signature of this manifest"]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """Two keys, each with a file that allows it alone."""
    require("ssh-keygen")
    folder = tmp_path_factory.mktemp("keys")
    for name in ("sender", "stranger"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        (folder / f"{name}.allowed").write_text(f"{name}@example.invalid {(folder / f'{name}.pub').read_text()}")
    return folder


@pytest.fixture
def signed(source, keys, tmp_path):
    audit(source, tmp_path / "signed", sign_key=keys / "sender", observations=[RUN])
    return tmp_path / "signed"


def test_an_allowed_signer_is_named(signed, source, keys):
    outcome = verify(signed, source, allowed_signers=keys / "sender.allowed")
    assert outcome.ok
    assert outcome.notes == [
        "signature: the manifest was signed by sender@example.invalid",
        "observations: recorded, not re-checked; signed by sender@example.invalid",
    ]


def test_without_allowed_signers_a_signature_is_not_checked(signed):
    outcome = verify(signed)
    assert outcome.ok
    assert outcome.notes[0].startswith("signature: not checked")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_allowed_signers_saved_on_windows_are_read(signed, keys, tmp_path, encoding):
    (tmp_path / "allowed").write_text((keys / "sender.allowed").read_text(), encoding=encoding, newline="\r\n")
    assert "signed by sender@example.invalid" in verify(signed, allowed_signers=tmp_path / "allowed").notes[0]


def test_wrong_signer_fails(signed, keys):
    assert problems(verify(signed, allowed_signers=keys / "stranger.allowed"), "integrity")[:1] == NOT_THEIRS


def test_stripped_signature_fails(signed, keys):
    (signed / "manifest.json.sig").unlink()
    assert "the pack is not signed" in problems(verify(signed, allowed_signers=keys / "sender.allowed"), "integrity")[0]


def test_manifest_rewritten_under_a_signature_fails(signed, keys):
    edit(signed / "README.md", "Evidence", "Approved")
    reseal(signed)
    assert problems(verify(signed, allowed_signers=keys / "sender.allowed"), "integrity")[:1] == NOT_THEIRS


def test_observations_signed_by_a_stranger_fail(signed, keys):
    add_observations(signed, [RUN], keys / "stranger")
    (problem,) = problems(verify(signed, allowed_signers=keys / "sender.allowed"), "integrity")
    assert problem.startswith("observations/manifest.json.sig")


def test_a_later_run_leaves_the_packs_signature_valid(signed, keys):
    (notice,) = add_observations(signed, [Observation("Later", "", {"later.txt": b""})])
    assert "their signature was removed" in notice
    outcome = verify(signed, allowed_signers=keys / "sender.allowed")
    assert outcome.ok
    assert outcome.notes[1].endswith("not signed")


def test_allowed_signers_from_inside_the_pack_are_refused(signed, keys):
    (signed / "allowed").write_text((keys / "sender.allowed").read_text())
    with pytest.raises(InputError, match="inside the pack"):
        verify(signed, allowed_signers=signed / "allowed")


def test_a_bad_key_leaves_no_pack(source, keys, tmp_path):
    with pytest.raises(InputError, match="cannot sign with"):
        audit(source, tmp_path / "unsigned", sign_key=keys / "sender.allowed")
    assert not (tmp_path / "unsigned").exists()


def test_without_ssh_keygen_the_check_cannot_be_made(signed, keys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(CannotCheckError, match="need ssh-keygen"):
        verify(signed, allowed_signers=keys / "sender.allowed")
