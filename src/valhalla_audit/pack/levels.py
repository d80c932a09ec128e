"""The words in which `verify` reports each level. A pack's README quotes them as the output to expect."""

from typing import Literal

from valhalla_audit.model.chain import Chain
from valhalla_audit.model.reach import Paths
from valhalla_audit.model.text import counted
from valhalla_audit.witness.faults import Fault

Status = Literal["passed", "failed", "not checked"]

INTACT = "every file matches the manifest"
REPRODUCED = "a fresh audit gives the same files"


def witnessed(chains: list[Chain], paths: Paths | None, admitted: list[Fault]) -> str:
    edges = sum(len(chain.edges) for chain in chains) + (len(paths.edges) if paths else 0)
    whole = f"{counted(edges, 'edge')} in {counted(len(chains), 'chain')}"
    if paths and paths.starts:
        whole += f" and the paths of {counted(len(paths.starts), 'API')}"
    if not admitted:
        return f"the excerpts support {whole}"
    weak = sum(bool(fault.target) for fault in admitted)
    nodes = f" and {counted(len(admitted) - weak, 'node')}" if len(admitted) > weak else ""
    return f"the excerpts support {edges - weak:,} of {whole}; unwitnessed.csv admits {counted(weak, 'edge')}{nodes}"


def anchored(anchors: int) -> str:
    return f"the source has {counted(anchors, 'excerpt')} as cited"


def level_line(name: str, status: Status, summary: str) -> str:
    return f"{name:<10} {status:<12} {summary}"
