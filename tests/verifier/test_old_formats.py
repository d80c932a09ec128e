from pathlib import Path

import pytest
from demo_build import require
from shelf_project import statuses

from valhalla_audit.pack.manifest import FORMAT
from valhalla_audit.verifier import verify

PACKS = Path(__file__).parents[2] / "fixtures" / "packs"
FORMATS = [PACKS / f"format-{number}.zip" for number in range(1, FORMAT + 1)]


@pytest.mark.parametrize("old", FORMATS, ids=lambda path: path.stem)
def test_a_pack_of_each_format_passes_the_first_three_levels(old):
    assert statuses(verify(old)) == ["passed", "passed", "passed", "not checked"]


@pytest.mark.parametrize("old", FORMATS, ids=lambda path: path.stem)
def test_its_signatures_still_hold(old):
    require("ssh-keygen")
    outcome = verify(old, allowed_signers=PACKS / "allowed_signers")
    assert outcome.ok
    assert sum("signed by fixture@example.invalid" in note for note in outcome.notes) == 2
