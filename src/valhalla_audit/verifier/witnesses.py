"""The second level: each chain hangs together, and its excerpts support all that the pack says they do."""

from valhalla_audit.pack.layout import CHAINS, UNWITNESSED
from valhalla_audit.pack.levels import witnessed
from valhalla_audit.verifier.citations import unanchored
from valhalla_audit.verifier.outcome import Level, Problem, judged
from valhalla_audit.verifier.received import Received, line_number
from valhalla_audit.witness.faults import Witness, unreached


def check_witnesses(pack: Received) -> Level:
    rows = pack.table(UNWITNESSED, "from", "to", "path", "line")
    admitted = {(row["from"], row["to"], row["path"], line_number(row["line"])) for row in rows}
    witness = Witness({(anchor.path, anchor.line): anchor.excerpt for anchor in pack.anchors})
    faults = [fault for chain in pack.chains for fault in witness.faults(chain)]
    problems = [
        Problem(CHAINS, f"node {node.id}: {node.name} is not connected to the entry {chain.entry}")
        for chain in pack.chains
        for node in unreached(chain)
    ]
    for fault in faults:
        if fault.subject not in admitted:
            subject = f"edge {fault.source} -> {fault.target}" if fault.target else f"node {fault.source}"
            problems.append(Problem(CHAINS, f"{subject} at {fault.path}:{fault.line}, {fault.reason}"))
    return judged("witnesses", [*problems, *unanchored(pack)], witnessed(pack.chains, faults))
