"""The facts and gaps of one Cython file."""

from itertools import accumulate

from valhalla_audit.facts.cpp.schema import CppFacts
from valhalla_audit.facts.cython import tempita
from valhalla_audit.facts.cython.c_facts import CythonDeclarations
from valhalla_audit.facts.cython.parsing import Parsed
from valhalla_audit.facts.cython.statements import Lowering
from valhalla_audit.facts.python.schema import PythonFacts
from valhalla_audit.model.coverage import Gap
from valhalla_audit.syntax.directives import ConditionLayout, Include


def extract(text: bytes, is_pxd: bool = False, is_template: bool = False) -> tuple[PythonFacts, list[Gap], bytes]:
    """A file's facts, its gaps, and the code that was read, which for a template is that written out.

    `text` is UTF-8 with LF line ends.
    """
    code, rows = text.decode(), text.split(b"\n")
    rendered = tempita.render(code) if is_template else tempita.Rendered(code, list(range(1, len(rows) + 1)), [])
    try:
        facts, gaps = _read(text, rendered, is_pxd)
    except (
        AttributeError,
        IndexError,
        TypeError,
        ValueError,
    ):  # after some mistakes, the parser leaves nodes unfinished
        facts, gaps = (
            PythonFacts([], len(rows), [], CppFacts(ConditionLayout(), [], [])),
            {Gap(1, len(rows), "syntax error")},
        )
    return facts, sorted({*rendered.gaps, *gaps}), rendered.text.encode(errors="replace")


def _read(text: bytes, rendered: tempita.Rendered, is_pxd: bool) -> tuple[PythonFacts, set[Gap]]:
    rows, parsed = text.split(b"\n"), Parsed(rendered.text, rendered.lines, is_pxd)
    offsets = [min(each, len(text)) for each in accumulate((len(row) + 1 for row in rows), initial=0)]
    declarations = CythonDeclarations(parsed, offsets)
    headers = dict.fromkeys(declarations.headers)
    declarations.facts.includes = [Include(each.strip("<>"), 1, each.startswith("<")) for each in headers]
    lowering, lines = Lowering(parsed, offsets), len(rows) - (not rows[-1] and len(rows) > 1)
    body = lowering.block(parsed.body)
    facts = PythonFacts(body, lines, parsed.includes, declarations.facts, lowering.c_only)
    return facts, parsed.gaps
