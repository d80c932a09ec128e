import shutil

import pytest
from git_checkout import commit
from shelf_project import TREE

from valhalla_audit.gate.decision import decide

POLICY = '[[gate.chain]]\nfrom = "shelf.api.stock"\nto = "shelf::Reserve"\n'


@pytest.fixture(scope="session")
def gated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    commit(folder, {**TREE, "valhalla.toml": POLICY})
    return folder


@pytest.fixture
def work(gated, tmp_path):
    """A checkout with a required chain and one old leak, free to change."""
    return shutil.copytree(gated, tmp_path / "work")


@pytest.fixture
def registered(work):
    """The same, with a committed register."""
    decide(work, "HEAD", update=True)
    commit(work)
    return work
