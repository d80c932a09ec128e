"""Traces whose every edge must also pass the second opinion that `verify` gives."""

from git_checkout import write
from support import check_trace, files_of

import valhalla_audit
from valhalla_audit.pack.tables import read_table
from valhalla_audit.witness.faults import Witness


def check_witnessed(folder, sketch, name, request=None, **options):
    chain = check_trace(folder, sketch, name, request, **options)
    lines = {
        (path, number): line
        for path, text in files_of(sketch).items()
        for number, line in enumerate(text.split("\n"), 1)
    }
    assert [fault.reason for fault in Witness(lines).faults(chain)] == []
    return chain


def witnessed_audit(folder, sketch):
    """The result of an audit of `folder / "tree"`, whose pack in `folder / "pack"` verifies and doubts no edge."""
    source, pack = write(folder / "tree", files_of(sketch)), folder / "pack"
    result = valhalla_audit.audit(source, pack)
    assert read_table((pack / "evidence/unwitnessed.csv").read_bytes()) == []
    assert valhalla_audit.verify(pack, source).ok
    return result
