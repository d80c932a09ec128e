"""The uses of C, C++ and their standard libraries that allocate, read a clock, take a lock or write a log."""

from collections.abc import Collection, Iterator

from msgspec import Struct

from valhalla_audit.checks.path_class import is_error_level
from valhalla_audit.checks.uses import Use
from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.pointers import root_of
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.model.patterns import Patterns
from valhalla_audit.templates.rules import Effect

_FUNCTIONS: dict[Effect, Patterns] = {
    "allocation": Patterns([
        "malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "memalign", "strdup", "strndup", "mmap",
        "make_shared", "make_unique", "allocate_shared",
    ]),
    "clock": Patterns([
        "*_clock::now", "gettimeofday", "clock_gettime", "timespec_get", "::time", "std::time", "::clock", "std::clock",
    ]),
    "lock": Patterns([
        "lock_guard", "unique_lock", "scoped_lock", "shared_lock", "*mutex::lock", "*mutex::lock_shared",
        "pthread_mutex_lock", "pthread_rwlock_rdlock", "pthread_rwlock_wrlock", "pthread_spin_lock",
    ]),
    "log": Patterns(["printf", "fprintf", "vprintf", "vfprintf", "puts", "fputs", "perror", "syslog"]),
}  # fmt: skip
_STREAMS = Patterns(["cout", "cerr", "clog"])
_GROWING = frozenset({
    "push_back", "emplace_back", "push_front", "emplace_front", "push", "emplace", "emplace_hint", "try_emplace",
    "insert", "insert_or_assign", "resize", "reserve", "assign", "append",
})  # fmt: skip
_OFF_THE_HEAP = frozenset({"array", "span", "initializer_list", "string_view"})


class ForbiddenNode(Struct, frozen=True):
    """A node that a rule forbids. It is not `certain` when, say, a container may already have the room."""

    node: ir.Node
    name: str
    verb: str = "calls"
    certain: bool = True


def effects_in(reading: Reading, uses: list[Use], wanted: Collection[Effect]) -> Iterator[ForbiddenNode]:
    """The nodes of a body that have one of the wanted effects."""
    for use in uses:
        if not use.declarations and not use.vague and any(use.is_one_of(_FUNCTIONS[effect]) for effect in wanted):
            is_method = use.receiver and not use.constructs and use.receiver.cls
            if not is_method:
                yield ForbiddenNode(use.node, use.name)
        elif use.name in ("std::make_shared", "std::make_unique") and "allocation" in wanted:
            yield ForbiddenNode(use.node, use.name)
    if "allocation" in wanted:
        yield from _growth(reading, uses)
        yield from filter(None, (_allocation(reading, node) for node in reading.nodes))
    if "log" in wanted:
        for node in reading.nodes:
            if isinstance(node, ir.Log):
                yield ForbiddenNode(
                    node, node.macro, "logs an error with" if is_error_level(node.level) else "logs with"
                )
            elif isinstance(node, ir.Name) and not node.local and _STREAMS.matches(node.text):
                yield ForbiddenNode(node, node.text, "writes to")


def _owns_heap(of: Type | None) -> bool:
    if of is None or of.pointers or of.last in _OFF_THE_HEAP or not standard.is_standard(of):
        return False
    return standard.is_container(of) or standard.category(of) == "string"


def _growth(reading: Reading, uses: list[Use]) -> Iterator[ForbiddenNode]:
    """A container that is new in this call must allocate to grow, unless room was reserved in it before."""
    reserved: set[str] = set()
    for use in uses:
        callee = use.node.callee if isinstance(use.node, ir.Call) else None
        if isinstance(callee, ir.Member) and use.last in _GROWING and use.receiver and _owns_heap(use.receiver):
            container = spell(callee.base)
            is_new = _is_new(callee.base) and container not in reserved and standard.is_container(use.receiver)
            yield ForbiddenNode(
                use.node, f"{container}.{use.last}", "allocates in" if is_new else "may allocate in", is_new
            )
            if use.last == "reserve":
                reserved.add(container)


def _is_new(node: ir.Expression) -> bool:
    while isinstance(node, ir.Member) and not node.arrow:
        node = node.base
    local = node.local if isinstance(node, ir.Name) else None
    return bool(local and local.parameter is None and not local.static and not type_name(local.type).reference)


def _allocation(reading: Reading, node: ir.Node) -> ForbiddenNode | None:
    match node:
        case ir.New() if all("nothrow" in spell(each) for each in node.placement):
            return ForbiddenNode(node, f"new {node.type}", "allocates with")
        case ir.Declare(parameter=None, part_of=None) if not type_name(node.type).reference:
            return _declaration(reading, node)
        case ir.Assign(target=ir.Index(base=base)) if (of := reading.type_of(base)) and _is_map(of):
            is_new = _is_new(base)
            return ForbiddenNode(node, f"{spell(base)}[]", "allocates in" if is_new else "may allocate in", is_new)
        case ir.Return(value=ir.Name(local=None) | ir.Member() as value) if _is_stored(reading, value):
            function = reading.cpp.function_at(reading.body.path, node.line)
            if function and _is_by_value(function.returns) and _owns_heap(reading.type(function.returns)):
                return ForbiddenNode(node, spell(value), "may allocate to return a copy of", False)
        case ir.Call():
            return _copied_argument(reading, node)
        case ir.Assign(op="=" | "+=") if _owns_heap(of := reading.type_of(node.target)):
            assert of
            if node.op == "+=" or _is_stored(reading, node.value):
                return ForbiddenNode(node, f"{spell(node.target)} {node.op}", f"may allocate for a {of.last} in", False)
        case ir.Binary(op="+") if not isinstance(node.left, ir.Binary) and _owns_heap(reading.type_of(node)):
            return ForbiddenNode(node, "a string", "may allocate to build", False)
    return None


def _is_map(of: Type) -> bool:
    return _owns_heap(of) and of.last.endswith("map")


def _is_by_value(spelled: str) -> bool:
    return not type_name(spelled).reference and not type_name(spelled).pointers


def _copied_argument(reading: Reading, call: ir.Call) -> ForbiddenNode | None:
    for function in reading.select(call).functions[:1]:
        for given, taken in zip(call.arguments, parameters(function.parameters), strict=False):
            is_copied = _is_by_value(taken.type) and _is_stored(reading, given)
            if is_copied and _owns_heap(reading.cpp.names.type(taken.type, reading.cpp.names.where(function))):
                return ForbiddenNode(given, spell(given), "may allocate to pass a copy of", False)
    return None


def _declaration(reading: Reading, local: ir.Declare) -> ForbiddenNode | None:
    of = reading.type_of(local)
    if of and not of.pointers and standard.is_standard(of) and of.last.endswith("stringstream"):
        return ForbiddenNode(local, local.name, f"may allocate for the {of.last}", False)
    if of is None or not _owns_heap(of):
        return None
    given = local.value.items if isinstance(local.value, ir.Braces) else local.arguments or ()
    copied = local.value if local.value is not None else given[0] if len(given) == 1 else None
    if local.element_of is not None or (copied is not None and _is_stored(reading, copied)):
        return ForbiddenNode(local, local.name, f"may allocate to copy a {of.last} into", False)
    is_moved = any(isinstance(each, ir.Call) and ir.called_name(each) == "move" for each in given)
    if given and standard.is_container(of) and not is_moved:
        return ForbiddenNode(local, local.name, f"allocates the {of.last}")
    return None


def _is_stored(reading: Reading, value: ir.Expression) -> bool:
    """Whether a value is a container that lives on, so that it is copied and not moved."""
    if not _owns_heap(reading.type_of(value)):
        return False
    if isinstance(value, ir.Call):
        functions = reading.select(value).functions
        return type_name(functions[0].returns).reference if functions else ir.called_name(value) == "at"
    return isinstance(root_of(value), ir.Name | ir.Member)
