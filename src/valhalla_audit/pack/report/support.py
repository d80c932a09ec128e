"""Operators against back ends and element types, to show what is missing where."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from valhalla_audit.model.anchors import Step
from valhalla_audit.model.operators import Registration
from valhalla_audit.model.reach import Reach
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.page.table import PageTable
from valhalla_audit.pack.report.element_types import UNKNOWN_TYPES, Spot, element_types
from valhalla_audit.templates.registries import ANY_BACKEND

# `assets/cells.js` draws these.
_NO_KERNEL = "no kernel"
_SPECIAL = "special cases only"
_SHARED = "shared kernel"

_Types = Mapping[Spot, set[str]]


class _Operator(Struct, frozen=True):
    operator: str
    no_kernel_on: tuple[str, ...]
    types_not_seen: tuple[str, ...]
    kernels: tuple[Step, ...]


def support_table(context: ViewContext) -> PageTable:
    """A back end on which the tree has no kernel at all gets no column."""
    result, settings = context.result, context.plan.settings
    served = {row.backend for row in result.operators if row.purpose == "kernel" and not row.variant}
    declared = [each.id for each in settings.backend] or sorted(served)
    backends = [each for each in declared if each in served and each not in ("", ANY_BACKEND)]
    registered = {(row.kernel_path, row.kernel_line) for row in result.operators}
    types = element_types(result.reach or Reach(), registered, [each.id for each in settings.dtype if each.floating])
    by_operator: dict[str, list[Registration]] = defaultdict(list)
    for row in result.operators:
        if row.purpose in ("kernel", "definition"):
            by_operator[row.operator].append(row)
    cells = {
        operator: {backend: _cell(rows, backend, types) for backend in backends}
        for operator, rows in by_operator.items()
        if backends and _is_operator(rows, backends, bool(settings.backend))
    }
    seen = {each for row in cells.values() for cell in row.values() for each in cell}
    seen -= {_NO_KERNEL, _SPECIAL, _SHARED, UNKNOWN_TYPES}
    order = [each for each in dict.fromkeys([*(dtype.id for dtype in settings.dtype), *sorted(seen)]) if each in seen]
    columns = {f"on_{backend}": [row[backend] for row in cells.values()] for backend in backends}
    return PageTable(
        title="Support",
        about="Where each operator has a registered kernel. Its types are a lead, not a proof: "
        "a kernel may handle more than were seen, and may serve several operators.",
        rows=[_operator(by_operator[operator], row, order) for operator, row in cells.items()],
        columns=("operator", *columns),
        computed=columns,
        filters=("no_kernel_on", "types_not_seen", *columns),
        marks={name: order if any(seen.intersection(cell) for cell in of) else () for name, of in columns.items()},
    )


def _is_operator(rows: Sequence[Registration], backends: Sequence[str], are_declared: bool) -> bool:
    """A registry of something else, such as devices, is never said to lack a kernel."""
    if not are_declared or any(row.no_kernel_on for row in rows) or _shared(rows):
        return True
    return {row.backend for row in rows if row.purpose == "kernel"}.issuperset(backends)


def _shared(rows: Sequence[Registration]) -> bool:
    """Whether one function serves each back end that has none of its own."""
    return any(
        (row.backend == ANY_BACKEND and row.purpose == "kernel" and not row.variant)
        or (row.kernel and not row.backend and not row.no_kernel_on)
        for row in rows
    )


def _cell(rows: Sequence[Registration], backend: str, types: _Types) -> tuple[str, ...]:
    """One kernel of unknown types is enough to leave every type open."""
    own = [row for row in rows if row.purpose == "kernel" and row.backend == backend]
    general = [types.get((row.kernel_path, row.kernel_line), {UNKNOWN_TYPES}) for row in own if not row.variant]
    if general:
        return tuple(sorted({each for dtypes in general for each in dtypes}))
    return (_SHARED if _shared(rows) else _SPECIAL if own else _NO_KERNEL,)


def _operator(rows: Sequence[Registration], cells: Mapping[str, tuple[str, ...]], dtypes: Sequence[str]) -> _Operator:
    lacking = tuple(backend for backend, cell in cells.items() if cell[0] in (_NO_KERNEL, _SPECIAL))
    known = {backend: cell for backend, cell in cells.items() if all(each in dtypes for each in cell)}
    unseen = tuple(f"{each} on {backend}" for backend, cell in known.items() for each in dtypes if each not in cell)
    return _Operator(rows[0].operator, lacking, unseen, tuple(_kernels(rows)))


def _kernels(rows: Sequence[Registration]) -> Iterator[Step]:
    for row in rows:
        if row.purpose == "kernel" or row.kernel:
            where = " ".join(filter(None, (row.backend, row.variant))) or "any back end"
            yield Step(row.path, row.line, f"{where}, {row.registry}" + f": `{row.kernel}`" * bool(row.kernel))
