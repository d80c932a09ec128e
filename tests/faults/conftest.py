import shutil

import pytest
from git_checkout import write
from shelf_project import TREE
from support import run

from valhalla_audit.pack.reader import read_pack

# Enough files for extraction to start workers, and for the analyses to run side by side.
PARTS = {f"csrc/part{n}.cc": f"void Part{n}() {{}}\n" for n in range(210)}


class Job:
    """A source, an empty cache, an older pack at the output, and the pack that an untroubled audit gives."""

    def __init__(self, folder, packs):
        self.source = write(folder / "source", TREE | PARTS)
        self.cache = folder / "cache"
        self.output = shutil.copytree(packs / "old", folder / "out/pack")
        self.old, self.expected = read_pack(packs / "old"), read_pack(packs / "new")
        self.audit = ("audit", self.source, "-o", self.output)

    def fill_cache(self):
        """With every file's facts, and no result."""
        assert run("locate", "Part1", "--source", self.source).exit_code == 0

    def pack(self):
        return read_pack(self.output)

    def check_next_run(self):
        assert run(*self.audit).exit_code == 0
        assert self.pack() == self.expected
        assert list(self.output.parent.iterdir()) == [self.output]


@pytest.fixture(scope="package")
def packs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packs")
    for name, files in {"old": TREE, "new": TREE | PARTS}.items():
        assert run("audit", write(folder / "source", files), "-o", folder / name).exit_code == 0
    return folder


@pytest.fixture
def job(tmp_path, packs, monkeypatch):
    job = Job(tmp_path, packs)
    monkeypatch.setenv("VALHALLA_CACHE", str(job.cache))
    return job
