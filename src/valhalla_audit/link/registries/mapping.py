"""The rows of `operator_mapping.csv`: each operator's kernels by back end, with duplicates and missing ones marked."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from msgspec import structs

from valhalla_audit.link.frames import Device
from valhalla_audit.link.registries.registries import RegistrationFrame, Registries
from valhalla_audit.model.chain import Symbol
from valhalla_audit.model.condition import conjoin, satisfiable
from valhalla_audit.model.operators import Registration
from valhalla_audit.templates.registries import ANY_BACKEND, OPERATORS, Registry

_DEFINED_IN_PYTHON = "Python class"


def operator_mapping(registries: Registries) -> list[Registration]:
    return registries.cpp.index.remember("operator mapping", list[Registration], lambda: _mapping(registries))


def _mapping(registries: Registries) -> list[Registration]:
    def in_file(path: str) -> list[Registration]:
        return [row for frame in registries.in_file(path) for row in _rows(frame)]

    index, python = registries.cpp.index, registries.python()
    by_file = index.derived.each("registrations", list[Registration], registries.paths(), in_file)
    rows = list(dict.fromkeys(row for found in by_file.values() for row in found))
    classes = index.remember("operator classes", list[tuple[str, Symbol]], python.operator_classes)
    rows += [
        Registration(operator=key, purpose="definition", registry=_DEFINED_IN_PYTHON, path=each.path, line=each.line)
        for key, each in classes
    ]
    return sorted(_with_gaps(registries, _with_duplicates(registries, rows)))


def _rows(frame: RegistrationFrame) -> Iterator[Registration]:
    entry = frame.entry
    row = Registration(
        operator=".".join(filter(None, (frame.symbol.name, entry.overload))),
        purpose=frame.purpose,
        backend=frame.device.backend,
        variant=frame.device.variant,
        registry=entry.table,
        kernel=entry.target,
        path=entry.path,
        line=entry.line,
        condition=entry.condition,
    )
    # Wrappers for batching, tracing and the like are many, and costly to resolve; their names are left as spelled.
    is_declared = not frame.device.variant or frame.device.backend in frame.registries.backends.ids
    kernels = list(_kernels(frame, frozenset())) if frame.purpose in ("kernel", "host") and is_declared else []
    for device, kernel in kernels:
        yield structs.replace(
            row,
            backend=device.backend,
            variant=device.variant,
            kernel=kernel.name,
            kernel_path=kernel.path,
            kernel_line=kernel.line,
            condition=conjoin(entry.condition, kernel.condition),
        )
    if not kernels:
        yield row


def _kernels(frame: RegistrationFrame, seen: frozenset[RegistrationFrame]) -> Iterator[tuple[Device, Symbol]]:
    """Each function that a registration names, also through the entry that it delegates to. Overloads count once."""
    names = set()
    for stop in frame.expand().stops:
        yield from ((device, Symbol(stop.name, "cpp", "", 0, 0)) for device in stop.devices)
    for edge in frame.expand().edges:
        target = edge.target
        if not isinstance(target, RegistrationFrame):
            for device in edge.devices:
                if (name := (device, target.symbol.name, target.symbol.condition)) not in names:
                    names.add(name)
                    yield device, target.symbol
        elif target not in seen:
            yield from _kernels(target, seen | {frame})


def _with_duplicates(registries: Registries, rows: list[Registration]) -> list[Registration]:
    """Mark duplicates: two registrations that claim the same slot, and that one build could both hold."""
    slots = defaultdict(list)
    for row in rows:
        if row.purpose != "pass":
            slots[row.operator, row.registry, row.backend, row.variant].append(row)
    duplicates: set[Registration] = set()
    for rivals in slots.values():
        table = registries.tables.get(rivals[0].registry)
        repeats = isinstance(table, Registry) and table.repeats
        for one, other in combinations(rivals, 2):
            is_apart = one.path != other.path or (one.line != other.line and not repeats)
            if is_apart and satisfiable(conjoin(one.condition, other.condition)):
                duplicates.update((one, other))
    return [structs.replace(row, duplicate=True) if row in duplicates else row for row in rows]


def _with_gaps(registries: Registries, rows: list[Registration]) -> Iterator[Registration]:
    """Fill in, for each operator, the back ends on which it has no kernel."""
    served = defaultdict(set)
    for row in rows:
        if row.purpose == "kernel" and not row.variant:
            served[row.operator].add(row.backend)
        if row.kernel and not row.backend and row.purpose in ("kernel", "definition") and "::" in row.operator:
            served[row.operator].add(ANY_BACKEND)  # a library's function for whichever back end has none of its own
    for row in rows:
        table, backends = registries.tables.get(row.registry), served[row.operator]
        is_operator = not isinstance(table, Registry) or table.keys == OPERATORS
        missing = [each for each in registries.backends.ids if each not in backends and ANY_BACKEND not in backends]
        yield structs.replace(row, no_kernel_on=" ".join(missing)) if is_operator else row
