"""The tables of bindings, registrations and passes."""

from collections.abc import Iterator

from msgspec.structs import astuple

from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.operators import Registration, Rewrite
from valhalla_audit.pack.context import ViewContext
from valhalla_audit.pack.tables import struct_table, write_table


def files(context: ViewContext) -> Iterator[tuple[str, bytes]]:
    result = context.result
    differing = set(result.revision.differing)

    def commit(binding: Binding) -> str:
        edited = binding.binding_path in differing or binding.native_path in differing
        return f"{result.revision.commit}-dirty" if edited and result.revision.commit else result.revision.commit

    rows = ((*astuple(binding), commit(binding)) for binding in result.bindings)
    yield "evidence/api_mapping.csv", write_table((*Binding.__struct_fields__, "commit"), rows)
    yield "evidence/operator_mapping.csv", struct_table(Registration, result.operators)
    yield "evidence/fusion.csv", struct_table(Rewrite, result.rewrites)
