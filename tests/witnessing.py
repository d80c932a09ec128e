"""Traces whose every edge must also pass the second opinion that `verify` gives."""

from support import check_trace, files_of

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
