"""The words in which `verify` reports each level. A pack's README quotes them as the output to expect."""

from typing import Literal

from valhalla_audit.model.chain import Chain
from valhalla_audit.model.text import counted

Status = Literal["passed", "failed", "not checked"]

INTACT = "every file matches the manifest"
REPRODUCED = "a fresh audit gives the same files"


def witnessed(chains: list[Chain]) -> str:
    edges = sum(len(chain.edges) for chain in chains)
    return f"the excerpts support {counted(edges, 'edge')} in {counted(len(chains), 'chain')}"


def anchored(anchors: int) -> str:
    return f"the source has {counted(anchors, 'excerpt')} as cited"


def level_line(name: str, status: Status, summary: str) -> str:
    return f"{name:<10} {status:<12} {summary}"
