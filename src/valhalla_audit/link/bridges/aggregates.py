"""Read C structures and arrays of them, whether initialised by position, by name, or filled in later."""

from collections.abc import Iterator, Sequence

from valhalla_audit.facts.cpp.schema import Trait
from valhalla_audit.link.bridges.values import Aggregate, Column, Item, Value
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.condition import conjoin, satisfiable

# The fields of the structures that no tree defines, in order.
LAYOUTS = {
    name: fields.split()
    for name, fields in {
        "pair": "first second",
        "PyMethodDef": "ml_name ml_meth ml_flags ml_doc",
        "PyGetSetDef": "name get set doc closure",
        "PyMemberDef": "name type offset flags doc",
        "PyModuleDef": "m_base m_name m_doc m_size m_methods m_slots m_traverse m_clear m_free",
        "PyModuleDef_Slot": "slot value",
        "PyType_Spec": "name basicsize itemsize flags slots",
        "PyType_Slot": "slot pfunc",
        "PyTypeObject": """ob_base tp_name tp_basicsize tp_itemsize tp_dealloc tp_vectorcall_offset tp_getattr
            tp_setattr tp_as_async tp_repr tp_as_number tp_as_sequence tp_as_mapping tp_hash tp_call tp_str
            tp_getattro tp_setattro tp_as_buffer tp_flags tp_doc tp_traverse tp_clear tp_richcompare
            tp_weaklistoffset tp_iter tp_iternext tp_methods tp_members tp_getset tp_base tp_dict tp_descr_get
            tp_descr_set tp_dictoffset tp_init tp_alloc tp_new tp_free tp_is_gc tp_bases tp_mro tp_cache tp_subclasses
            tp_weaklist tp_del tp_version_tag tp_finalize""",
        "PyMappingMethods": "mp_length mp_subscript mp_ass_subscript",
        "PySequenceMethods": """sq_length sq_concat sq_repeat sq_item was_sq_slice sq_ass_item was_sq_ass_slice
            sq_contains sq_inplace_concat sq_inplace_repeat""",
        "PyAsyncMethods": "am_await am_aiter am_anext am_send",
        "PyBufferProcs": "bf_getbuffer bf_releasebuffer",
        "PyNumberMethods": """nb_add nb_subtract nb_multiply nb_remainder nb_divmod nb_power nb_negative nb_positive
            nb_absolute nb_bool nb_invert nb_lshift nb_rshift nb_and nb_xor nb_or nb_int nb_reserved nb_float
            nb_inplace_add nb_inplace_subtract nb_inplace_multiply nb_inplace_remainder nb_inplace_power
            nb_inplace_lshift nb_inplace_rshift nb_inplace_and nb_inplace_xor nb_inplace_or nb_floor_divide
            nb_true_divide nb_inplace_floor_divide nb_inplace_true_divide nb_index nb_matrix_multiply
            nb_inplace_matrix_multiply""",
    }.items()
}


def is_aggregate(cpp: CppResolver, of: Type) -> bool:
    """Whether a type is an array, a container, or a structure with no constructor."""
    if standard.category(of):
        return False
    if of.pointers or of.last in LAYOUTS or of.last == "tuple" or standard.is_container(of):
        return True
    return of.cls is not None and not of.cls.bases and not cpp.catalogue.members(of.cls, of.cls.name)


def layout(cpp: CppResolver, of: Type | None) -> Sequence[str]:
    """The names of a structure's fields, in order."""
    if of is None or of.cls is None or of.last in LAYOUTS:
        return LAYOUTS.get(of.last, ()) if of else ()
    fields = cpp.catalogue.inside(of.cls, cpp.index.cpp(of.cls.path).variables)
    return [each.name for each in fields if not each.has(Trait.STATIC)]


def fields(record: Aggregate, names: Sequence[str]) -> Iterator[tuple[str, Item]]:
    """Each field that is given a value. Items under `#if` branches that exclude each other share their positions."""
    placed: list[tuple[int, Item]] = []
    for item in record.items:
        before = next(
            (at for at, other in reversed(placed) if satisfiable(conjoin(other.condition, item.condition))), -1
        )
        position = names.index(item.name) if item.name in names else before + 1
        placed.append((position, item))
        if item.name or position < len(names):
            yield item.name or names[position], item
    yield from record.fields.items()


def field(cpp: CppResolver, base: Value, name: str) -> Value:
    if not isinstance(base, Aggregate):
        return None
    if base.is_table:
        return Column(base, name)
    if name in ("tp_dict", "ht_type"):
        return base  # what is stored in the first is an attribute of the type, and the second is the type
    found = [item.value for key, item in fields(base, layout(cpp, base.type)) if key == name]
    return found[-1] if found else None


def at(base: Value, position: int) -> Value:
    """The item at a position. Where `#if` decides a table's rows, the table itself stands for any row of it."""
    if not isinstance(base, Aggregate) or not 0 <= position < len(base.items):
        return None
    is_uncertain = base.is_table and any(item.condition for item in base.items)
    return base if is_uncertain else base.items[position].value


def length(table: Value) -> int | None:
    """The number of a table's rows; None where `#if` decides which it has."""
    is_known = isinstance(table, Aggregate) and table.is_table and not any(item.condition for item in table.items)
    return len(table.items) if is_known and isinstance(table, Aggregate) and table.items else None
