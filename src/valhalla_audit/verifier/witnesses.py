"""The second level: the chains and paths hang together, and their excerpts support all that the pack says they do."""

from collections.abc import Iterator

from valhalla_audit.pack.layout import CHAINS, PATH_CONTEXTS, PATH_EDGES, PATH_NODES, UNWITNESSED
from valhalla_audit.pack.levels import witnessed
from valhalla_audit.verifier.citations import unanchored
from valhalla_audit.verifier.outcome import Level, Problem, judged
from valhalla_audit.verifier.reach import unsupported_rows
from valhalla_audit.verifier.received import Received, line_number
from valhalla_audit.witness.faults import Fault, Witness, unreached
from valhalla_audit.witness.paths import as_chain, flaws

_PATH_FILES = {"nodes": PATH_NODES, "edges": PATH_EDGES, "contexts": PATH_CONTEXTS}


def check_witnesses(pack: Received) -> Level:
    rows = pack.table(UNWITNESSED, "from", "to", "path", "line")
    admitted = {(row["from"], row["to"], row["path"], line_number(row["line"])) for row in rows}

    def unadmitted(found: list[Fault], node_file: str, edge_file: str) -> Iterator[Problem]:
        for fault in found:
            if fault.subject not in admitted:
                subject = f"edge {fault.source} -> {fault.target}" if fault.target else f"node {fault.source}"
                file = edge_file if fault.target else node_file
                yield Problem(file, f"{subject} at {fault.path}:{fault.line}, {fault.reason}")

    witness = Witness({(anchor.path, anchor.line): anchor.excerpt for anchor in pack.anchors})
    faults = [fault for chain in pack.chains for fault in witness.faults(chain)]
    problems = [
        Problem(CHAINS, f"node {node.id}: {node.name} is not connected to the entry {chain.entry}")
        for chain in pack.chains
        for node in unreached(chain)
    ]
    problems += unadmitted(faults, CHAINS, CHAINS)
    if paths := pack.paths:
        if flawed := [Problem(_PATH_FILES[flaw.part], flaw.reason, flaw.position + 1) for flaw in flaws(paths)]:
            problems += flawed
        else:
            in_paths = list(witness.faults(as_chain(paths)))
            faults += in_paths
            problems += [*unadmitted(in_paths, PATH_NODES, PATH_EDGES), *unsupported_rows(pack, paths)]
    return judged("witnesses", [*problems, *unanchored(pack)], witnessed(pack.chains, paths, faults))
