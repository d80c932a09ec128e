"""The small trees in fixtures/cases, each of a kind that breaks tools which match bare names."""

import json
from pathlib import Path

import pytest

import valhalla_audit

CASES = sorted((Path(__file__).parents[2] / "fixtures/cases").glob("*/expect.json"))


@pytest.mark.parametrize("file", CASES, ids=lambda file: file.parent.name)
def test_case(file):
    expected = json.loads(file.read_text())
    chain = valhalla_audit.trace(expected["entry"], file.parent)
    reached = {(node.path, node.line): node.name for node in chain.nodes}
    for point in expected["must_reach"]:
        assert reached.get((point["path"], point["line"])) == point["name"]
    assert not [point for point in expected["must_not_reach"] if (point["path"], point["line"]) in reached]
