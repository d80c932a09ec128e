"""What each public API reaches, what reaches each kernel, and the paths between them."""

from collections.abc import Iterator

from msgspec.structs import replace

from valhalla_audit.model.reach import ApiReach, KernelReach
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.layout import API_REACH, KERNEL_REACH
from valhalla_audit.pack.path_files import write_paths
from valhalla_audit.pack.tables import struct_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    if (reach := context.result.reach) is None:
        return
    # `verify` can check a list that was cut only if it knows which names come first.
    apis = (replace(row, operators=_sorted(row.operators), bindings=_sorted(row.bindings)) for row in reach.apis)
    yield API_REACH, struct_table(ApiReach, apis)
    yield KERNEL_REACH, struct_table(KernelReach, reach.kernels)
    yield from write_paths(reach.paths)


def _sorted(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(names))
