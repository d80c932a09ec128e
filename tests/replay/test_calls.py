"""Real gdb on a small program, against chains written by hand: some of their edges are wrong on purpose."""

import subprocess

import pytest
from demo_build import require

from valhalla_audit.locate.binary import Binary
from valhalla_audit.model.chain import Chain, Edge, Node
from valhalla_audit.model.errors import InputError
from valhalla_audit.pack.tables import read_table
from valhalla_audit.replay import chain_run
from valhalla_audit.replay.chain_run import replay_chain
from valhalla_audit.replay.doctor import examine_build
from valhalla_audit.replay.evidence import ReplayedEvidence
from valhalla_audit.replay.stacks import MAX_STOPS

LIBRARY = """\
#include <functional>
namespace mill {
int Leaf(int x) { return x + 1; }
int Idle(int x) { return x; }
static int Hidden(int x) { return Leaf(x); }
inline __attribute__((always_inline)) int Folded(int x) { return Leaf(x); }
int Hot(int x) { return x; }
int Extra(int x) { return x; }
int Twin(int x) { return x; }



int Twin(float x) { return 0; }
int Run(int x) {
  for (int i = 0; i < 100000; ++i) Hot(i);
  std::function<int(int)> later = [](int y) { return Hidden(y); };
  return x > 9 ? Idle(x) : later(x) + Folded(x) + Extra(x) + Twin(1.0f);
}
}
"""
MAIN = "namespace mill { int Run(int); }\nint main(int count, char **) { return count > 1 ? 7 : mill::Run(0) * 0; }\n"
LINES = {"Run": (14, 18), "Leaf": (3, 3), "Idle": (4, 4), "Hidden": (5, 5), "Folded": (6, 6), "Hot": (7, 7)}
LINES |= {"Extra": (8, 8), "Twin": (9, 9), "Gone": (30, 30)}
EDGES = "Run>Idle Run>Hidden Hidden>Leaf Run>Folded Folded>Leaf Run>Hot Run>Twin Run>Gone Idle>Extra Idle>Hot Run>Leaf"


def evidence():
    nodes = [Node(name, f"mill::{name}", "cpp", "mill.cc", *lines) for name, lines in LINES.items()]
    pairs = (pair.split(">") for pair in EDGES.split())
    edges = [Edge(source=a, target=b, kind="call", confidence="exact", path="mill.cc", line=17) for a, b in pairs]
    return ReplayedEvidence([Chain("mill::Run", nodes, edges, [], False)])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    require("g++", "gdb", "strip")
    folder = tmp_path_factory.mktemp("mill run")
    (folder / "mill.cc").write_text(LIBRARY)
    (folder / "main.cc").write_text(MAIN)
    (folder / "launcher").write_text('#!/bin/sh\ncd "$(dirname "$0")"\nLD_LIBRARY_PATH=$1 exec ./main $2\n')
    (folder / "launcher").chmod(0o755)
    build = """mkdir debug stripped && g++ -g -shared -fPIC mill.cc -o debug/libmill.so &&
        strip debug/libmill.so -o stripped/libmill.so && g++ main.cc -Ldebug -lmill -o main"""
    subprocess.run(build, shell=True, cwd=folder, check=True)
    return folder


def statuses(built, *arguments):
    outcome = replay_chain(evidence(), [str(built / "launcher"), *arguments])
    files = outcome.observation.files
    found = {row["name"]: row["status"] for row in read_table(files["gdb/functions.csv"])}
    found |= {f"{row['from']}>{row['to']}": row["status"] for row in read_table(files["gdb/edges.csv"])}
    by_status = {}
    for name, status in found.items():
        by_status.setdefault(status, set()).add(name.replace("mill::", ""))
    return outcome, by_status


def test_debug_build(built):
    outcome, found = statuses(built, "debug")
    assert outcome.exit_code == 0
    assert found == {
        "observed": {"Run", "Leaf", "Hidden", "Folded", "Hot", "Extra"}
        | {"Run>Hidden", "Hidden>Leaf", "Run>Folded", "Folded>Leaf", "Run>Hot"},
        "not observed": {"Idle", "Run>Idle", "Idle>Extra", "Idle>Hot", "Run>Leaf"}
        | {"Twin", "Run>Twin"},  # the other overload ran
        "not observable": {"Gone", "Run>Gone"},
        "not in the chain": {"Run>Extra"},
    }


def test_stripped_build_claims_nothing_of_hidden_functions(built):
    outcome, found = statuses(built, "stripped")
    assert {"Run", "Leaf", "Run>Hot"} <= found["observed"]
    assert {"Hidden", "Folded", "Run>Hidden", "Hidden>Leaf"} <= found["not observable"]
    assert "by name in libmill.so; one of 2 with that name ran" in outcome.observation.summary


def test_run_that_reaches_none_of_the_chain_fails(built):
    outcome, found = statuses(built, "debug", "stop")
    assert (outcome.exit_code, "observed" in found) == (1, False)
    assert "exited with 7" in outcome.observation.summary


def test_namesake_in_the_c_runtime_is_not_observed(built):
    own = Node("n0", "malloc", "cpp", "pool.c", 3, 9)
    assert (
        replay_chain(
            ReplayedEvidence([Chain("malloc", [own], [], [], False)]), [str(built / "launcher"), "debug"]
        ).exit_code
        == 1
    )


def test_missing_program_is_bad_input():
    with pytest.raises(InputError, match="no program named"):
        replay_chain(evidence(), ["./no-such-program"])


def test_doctor_tells_inlined_from_absent_from_moved(built):
    def advice(build):
        diagnoses = examine_build([Binary(built / build / "libmill.so")], evidence())
        return {found.finding: [line.split()[0] for line in found.advice] for found in diagnoses}

    debug = advice("debug")
    assert debug["1 function inlined; build with -O0 to observe them"] == ["mill::Folded"]
    assert debug["1 function absent from this build"] == ["mill::Gone"]
    assert "3 functions with no symbol: hidden, inlined or absent" in advice("stripped")


def test_a_function_whose_callers_never_stop_changing_is_let_go(tmp_path):
    require("g++", "gdb")
    source = "namespace mill {\nint Run(int x) { return x < 2 ? x : Run(x - 1) + Run(x - 2); }\n}\n"
    (tmp_path / "mill.cc").write_text(source + "int main() { return mill::Run(30) * 0; }\n")
    subprocess.run(["g++", "-g", "mill.cc", "-o", "main"], cwd=tmp_path, check=True)
    chain = Chain("mill::Run", [Node("Run", "mill::Run", "cpp", "mill.cc", 2, 2)], [], [], False)
    files = replay_chain(ReplayedEvidence([chain]), [str(tmp_path / "main")]).observation.files
    assert [row["detail"] for row in read_table(files["gdb/functions.csv"])] == [f"{MAX_STOPS} calls or more"]


def test_an_interrupted_run_keeps_what_was_seen(built, monkeypatch):
    def interrupt(report):
        if report.startswith("1 function "):
            raise KeyboardInterrupt

    monkeypatch.setattr(chain_run, "_SECONDS_BETWEEN_REPORTS", 0)
    outcome = replay_chain(evidence(), [str(built / "launcher"), "debug"], progress=interrupt)
    rows = read_table(outcome.observation.files["gdb/functions.csv"])
    assert [row["name"] for row in rows if row["status"] == "observed"] == ["mill::Run"]
    assert outcome.exit_code == 130
    assert "was interrupted" in outcome.observation.summary
