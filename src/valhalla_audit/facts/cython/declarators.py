"""What Cython's C declarations name, and their types."""

from __future__ import annotations

from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.facts.cython.parsing import Node, kind

_HOLDERS = frozenset({"shared_ptr", "unique_ptr", "weak_ptr"})


class CType(Struct, frozen=True):
    """A declared type. `path` is its dotted name, and empty for a Python object of any class."""

    path: tuple[str, ...] = ()
    arguments: tuple[CType, ...] = ()
    pointers: int = 0
    is_data: bool = False  # a number, a view of an array, or a function: nothing with methods to follow

    @property
    def held(self) -> CType:
        """What a smart pointer points to; any other type is itself."""
        return self.arguments[0].held if self.arguments and self.path[-1:] and self.path[-1] in _HOLDERS else self


class CythonDeclarator(Struct):
    """One declared name. `function` is the node with the parameters, if it is a function and no pointer to one."""

    name: str
    c_name: str
    type: CType
    node: Node
    value: Node = None
    function: Node = None
    is_array: bool = False


def declared(base: Node, declarator: Node) -> CythonDeclarator:
    of, pointers, function, is_array, is_data = c_type(base), 0, None, False, False
    while kind(declarator) != "CNameDeclarator":
        step = kind(declarator)
        if step == "CFuncDeclarator":
            function = declarator
        elif step in ("CPtrDeclarator", "CArrayDeclarator"):
            is_data, function = is_data or function is not None, None
            pointers, is_array = pointers + 1, step == "CArrayDeclarator"
        declarator = declarator.base
    of = CType(("void",), (), 1, True) if is_data else CType(of.path, of.arguments, of.pointers + pointers, of.is_data)
    name = str(declarator.name)
    return CythonDeclarator(name, str(declarator.cname or name), of, declarator, declarator.default, function, is_array)


def variables(node: Node) -> Iterator[CythonDeclarator]:
    """The names that one `cdef` line declares."""
    return (declared(node.base_type, each) for each in node.declarators)


def parameter(node: Node) -> CythonDeclarator:
    """A definition's parameter. The parser cannot tell whether `x` in `cdef f(x)` is a type; here it is a name."""
    found = declared(node.base_type, node.declarator)
    if not found.name and len(found.type.path) == 1 and not found.type.pointers:
        found.name, found.type = found.type.path[0], CType()
    found.value = node.default
    return found


def c_type(node: Node) -> CType:
    match kind(node):
        case "CSimpleBaseType" if node.name not in (None, "object"):
            return CType((*map(str, node.module_path), str(node.name)), is_data=bool(node.is_basic_c_type))
        case "CComplexBaseType":
            return declared(node.base_type, node.declarator).type
        case "TemplatedType":
            of = c_type(node.base_type_node)
            arguments = tuple(map(c_type, node.positional_args))
            return CType(of.path, () if of.is_data else arguments, of.pointers + of.is_data, of.is_data)
        case "CNestedBaseType":
            return CType((*c_type(node.base_type).path, str(node.name)))
        case "MemoryViewSliceType" | "CTupleBaseType":
            return CType(is_data=True)
        case "Name":
            return CType((str(node.name),))
    inner = getattr(node, "base_type", None)  # of `const` and `volatile`
    return c_type(inner) if inner is not None else CType()
