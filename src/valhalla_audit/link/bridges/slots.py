"""The slots of CPython's types and modules, and the special methods that they give."""

from collections.abc import Iterator

from valhalla_audit.link.bridges.values import Aggregate, Item, Opaque
from valhalla_audit.model.condition import conjoin

SLOT_TYPES = ("PyType_Slot", "PyModuleDef_Slot", "PySlot")

_OPERATORS = {
    "add": "add", "subtract": "sub", "multiply": "mul", "remainder": "mod", "power": "pow", "lshift": "lshift",
    "rshift": "rshift", "and": "and", "xor": "xor", "or": "or", "floor_divide": "floordiv", "true_divide": "truediv",
    "matrix_multiply": "matmul",
}  # fmt: skip
_METHODS = {
    "tp_init": "init", "tp_new": "new", "tp_call": "call", "tp_repr": "repr", "tp_str": "str", "tp_hash": "hash",
    "tp_iter": "iter", "tp_iternext": "next", "tp_getattro": "getattribute", "tp_getattr": "getattr",
    "tp_setattro": "setattr delattr", "tp_setattr": "setattr delattr", "tp_descr_get": "get",
    "tp_descr_set": "set delete", "tp_richcompare": "eq ne lt le gt ge", "tp_finalize": "del", "tp_del": "del",
    "mp_length": "len", "mp_subscript": "getitem", "mp_ass_subscript": "setitem delitem",
    "sq_length": "len", "sq_item": "getitem", "sq_ass_item": "setitem delitem", "sq_contains": "contains",
    "sq_concat": "add", "sq_repeat": "mul rmul", "sq_inplace_concat": "iadd", "sq_inplace_repeat": "imul",
    "nb_divmod": "divmod rdivmod", "nb_negative": "neg", "nb_positive": "pos", "nb_absolute": "abs",
    "nb_bool": "bool", "nb_invert": "invert", "nb_int": "int", "nb_float": "float", "nb_index": "index",
    "am_await": "await", "am_aiter": "aiter", "am_anext": "anext",
    "bf_getbuffer": "buffer", "bf_releasebuffer": "release_buffer",
    **{f"nb_{slot}": f"{word} r{word}" for slot, word in _OPERATORS.items()},
    **{f"nb_inplace_{slot}": f"i{word}" for slot, word in _OPERATORS.items()},
}  # fmt: skip


def special_methods(slot: str) -> list[str]:
    return [f"__{word}__" for word in _METHODS.get(slot, "").split()]


def is_slot_table(value: object) -> bool:
    return isinstance(value, Aggregate) and value.type is not None and value.type.last in SLOT_TYPES


def slots(table: Aggregate, seen: tuple[Aggregate, ...] = ()) -> Iterator[tuple[str, Item]]:
    """Each slot of a table and of those nested in it, with its value. `Py_tp_init` is named `tp_init`."""
    for row, under in table.rows():
        if isinstance(row.value, Aggregate) and len(row.value.items) > 1:
            slot, given = row.value.items[0], row.value.items[-1]
            if isinstance(given.value, Aggregate) and is_slot_table(given.value):
                yield from slots(given.value, (*seen, table)) if given.value not in seen else ()
            elif isinstance(slot.value, Opaque):
                yield slot.value.spelled.removeprefix("Py_"), Item(given.value, given.place, conjoin(*under))
