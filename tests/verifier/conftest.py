import shutil

import pytest
from git_checkout import commit
from shelf_project import TREE, audit


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    commit(folder / "source", TREE)
    audit(folder / "source", folder / "pack")
    return folder


@pytest.fixture
def source(original, tmp_path):
    """A checkout of the audited commit, free to change."""
    return shutil.copytree(original / "source", tmp_path / "source")


@pytest.fixture
def pack(original, tmp_path):
    """An honest pack, free to change."""
    return shutil.copytree(original / "pack", tmp_path / "pack")
