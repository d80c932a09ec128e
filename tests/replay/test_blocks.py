import subprocess

from demo_build import require

from valhalla_audit.model.chain import Chain, Node
from valhalla_audit.model.lifecycle import Allocation
from valhalla_audit.pack.tables import read_table
from valhalla_audit.replay import blocks
from valhalla_audit.replay.allocators import allocators_of
from valhalla_audit.replay.chain_run import replay_chain
from valhalla_audit.replay.evidence import ReplayedEvidence
from valhalla_audit.templates.plan import Request, make_plan

PROGRAM = """\
#include <cstdio>
#include <cstdlib>
void Work() {
  void *aligned; posix_memalign(&aligned, 256, 40);
  char *array = new char[7];
  void *lost = calloc(3, 5);
  fprintf(stderr, "<%p>", aligned);
  free(aligned);
  delete[] array;
}
void *Late() { return malloc(9); }
void Churn() { for (int i = 0; i < 100000; ++i) free(malloc(1)); }
int main(int count, char **) { Work(); if (count > 1) { Churn(); free(Late()); } }
"""
SITES = [(4, "Work", "posix_memalign"), (5, "Work", "new[]"), (6, "Work", "calloc"), (11, "Late", "malloc")]
EVIDENCE = ReplayedEvidence(
    [Chain("Work", [Node("n0", "Work", "cpp", "heap.cc", 3, 10)], [], [], False)],
    [Allocation(path="heap.cc", line=line, function=name, api=api, verdict="unknown") for line, name, api in SITES],
    ["heap.cc"],
)


def test_blocks_are_recorded_and_paired_with_their_releases(tmp_path, capfd, monkeypatch):
    require("g++", "gdb")
    (tmp_path / "heap.cc").write_text(PROGRAM)
    subprocess.run(["g++", "-g", "-w", "heap.cc", "-o", "heap"], cwd=tmp_path, check=True)

    def recorded(*arguments):
        allocators = allocators_of(make_plan(Request(), [], bytes).settings)
        outcome = replay_chain(EVIDENCE, [str(tmp_path / "heap"), *arguments], allocators)
        return read_table(outcome.observation.files["gdb/allocations.csv"])

    rows = recorded()
    assert [(row["line"], row["size"], row["fate"], row["release_line"]) for row in rows] == [
        ("4", "40", "released", "8"),
        ("5", "7", "released", "9"),
        ("6", "15", "never released", ""),
    ]
    assert f"<{rows[0]['pointer']}>" in capfd.readouterr().err
    assert int(rows[0]["alignment"]) >= 256

    monkeypatch.setattr(blocks, "_IDLE_RELEASES", 50)
    assert [row["fate"] for row in recorded("churn")] == ["released", "released", "not followed", "released"]

    monkeypatch.setattr(blocks, "MAX_STOPS", 30)
    assert [row["fate"] for row in recorded("churn")] == ["released", "released", "not followed"]
