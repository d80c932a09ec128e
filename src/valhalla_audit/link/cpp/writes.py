"""What a C++ body writes, how surely, and with what. This is the one notion of a write."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Literal

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.link.cpp import passing
from valhalla_audit.link.cpp.passing import Access
from valhalla_audit.link.cpp.reading import Reading

Named = ir.Name | ir.Member
Kind = Literal["initialise", "assign", "update", "insert", "expose", "presume"]
"""An `update` gives a value that is not written out. To `expose` is to give other code the means to write: an address,
a reference or a method that is not const. A write is `presume`d where that code's declaration is not known."""

ELEMENT = "[]"
POINTEE = "*"
ANY_FIELD = "."

INSERTING = frozenset({
    "push_back", "push_front", "push", "emplace", "emplace_back", "emplace_front", "insert", "insert_or_assign",
    "try_emplace", "assign",
})  # fmt: skip
_REPLACING = frozenset({"store", "exchange", "reset"})
_EXCHANGING = frozenset({"swap", "std::swap", "std::exchange"})
_GIVING_ELEMENT = frozenset({"at", "front", "back", "top", "value"})
_GIVING_POSITION = frozenset({"begin", "rbegin", "end", "find", "lower_bound", "upper_bound", "data"})
_GIVING_ARGUMENT = frozenset({"move", "forward"})
_PAIR = ("first", "second")
_REFERENCE_CAPTURE = re.compile(r"&\s*(\w+)\s*=")


class Write(Struct, frozen=True, eq=False):
    """One write to a variable, or to something reached from it.

    `steps` lead from the variable to what is written: none for the variable itself. One node may make several writes:
    `a.b[0] = 1` writes an element of `b`, and so a part of `a`.

    It is `sure` when running the node always makes it.
    """

    node: ir.Node
    variable: Named
    steps: tuple[str, ...]
    kind: Kind
    values: tuple[ir.Expression, ...] = ()
    sure: bool = True

    @property
    def local(self) -> ir.Declare | None:
        return self.variable.local if isinstance(self.variable, ir.Name) else None

    @property
    def name(self) -> str:
        return variable_name(self.variable)

    @property
    def changes_variable(self) -> bool:
        """Whether the variable's own storage is written, and not only what it points to."""
        return POINTEE not in self.steps

    @property
    def is_to_field(self) -> bool:
        """Whether a field of the variable is written. Such a write is also found under the field's own name."""
        return any(step not in (ELEMENT, POINTEE, *_PAIR) for step in self.steps)

    @property
    def value(self) -> ir.Expression | None:
        """The variable's new value, where that is written out."""
        is_given = self.kind in ("initialise", "assign") and not self.steps and len(self.values) == 1
        return self.values[0] if is_given else None


class _Effect(Struct, frozen=True):
    """What a node's syntax allows. `access` asks the declarations, which is put off until the variable is wanted."""

    target: ir.Expression
    kind: Kind
    values: tuple[ir.Expression, ...] = ()
    steps: tuple[str, ...] = ()
    access: Callable[[Reading], Access] | None = None


_Candidate = tuple[Write, _Effect]
_Place = tuple[Named, tuple[str, ...], bool]


def variable_name(node: Named) -> str:
    return node.name if isinstance(node, ir.Member) else node.last


def writes_in(reading: Reading, code: ir.Node, is_wanted: Callable[[Named], object] | None = None) -> list[Write]:
    """The writes that running some code may make, with those of its lambdas and of the local lambdas that it names."""
    found = _under(code)
    return _confirmed(reading, (each for each in found if is_wanted(each[0].variable)) if is_wanted else found)


def writes_to(reading: Reading, variable: ir.Declare | str) -> list[Write]:
    """The writes of a whole body to a local, or to the globals and fields of one name, in source order."""
    return _confirmed(reading, _by_variable(reading.body.block).get(variable, ()))


def changes_to(reading: Reading, local: ir.Declare) -> list[Write]:
    """The writes by which a local may come to differ from its initialiser. A reference is only another name."""
    is_reference = type_name(local.type).reference
    found = (each for each in writes_to(reading, local) if each.kind != "initialise" and each.changes_variable)
    return [each for each in found if not is_reference or (not each.steps and each.kind != "presume")]


def exposures(reading: Reading, node: ir.Node, referent: ir.Expression) -> list[Write]:
    """The writes that follow from binding a reference that outlives the body."""
    return _confirmed(reading, _placed(node, _Effect(referent, "expose")))


@lru_cache(maxsize=4096)
def _under(code: ir.Node) -> list[_Candidate]:
    """This and `_by_variable` read the syntax alone, so keeping them hides nothing from the memo."""
    roots, found = [code], list[_Candidate]()
    seen: set[ir.Node] = set()
    for root in roots:
        for node in ir.walk(root) if root not in seen else ():
            if type(node) is ir.Lambda:
                seen.add(node)
            elif type(node) is ir.Name and node.local and type(node.local.value) is ir.Lambda:
                roots.append(node.local.value)
            found += _candidates(node)
    return found


@lru_cache(maxsize=256)
def _by_variable(block: ir.Block) -> dict[ir.Declare | str, list[_Candidate]]:
    found: dict[ir.Declare | str, list[_Candidate]] = defaultdict(list)
    for candidate in _under(block):
        found[candidate[0].local or candidate[0].name].append(candidate)
    return found


def _confirmed(reading: Reading, candidates: Iterable[_Candidate]) -> list[Write]:
    found = []
    for write, effect in candidates:
        if write.kind == "expose" and write.changes_variable and passing.is_const(reading, write.variable):
            continue
        access = effect.access(reading) if effect.access else Access.WRITES
        if access is Access.UNKNOWN:
            found.append(structs.replace(write, kind="presume", sure=False))
        elif access is not Access.READS:
            found.append(write)
    return found


def _candidates(node: ir.Node) -> Sequence[_Candidate]:
    if type(node) in (ir.Name, ir.Constant, ir.Member):
        return ()
    return [candidate for effect in _effects(node) for candidate in _placed(node, effect)]


def _placed(node: ir.Node, effect: _Effect) -> Iterator[_Candidate]:
    for variable, steps, is_direct in _places(effect.target, effect.steps, True):
        is_sure = is_direct and effect.kind not in ("expose", "presume")
        yield Write(node, variable, steps, effect.kind, effect.values, is_sure), effect


def _effects(node: ir.Node) -> Iterator[_Effect]:
    match node:
        case ir.Call():
            yield from _of_call(node)
        case ir.Assign(op="="):
            yield _Effect(node.target, "assign", (node.value,))
        case ir.Assign(target=target) | ir.Unary(op="++" | "--", operand=target):
            yield _Effect(target, "update")
        case ir.Unary(op="&"):
            yield _Effect(node.operand, "expose")
        case ir.Binary(op=">>"):
            yield _Effect(node.right, "update", access=partial(passing.of_extraction, node))
        case ir.Declare() if not type_name(node.type).reference and (node.value or node.arguments is not None):
            given = (node.value,) if node.value else node.arguments or ()
            yield _Effect(ir.Name(node.line, node.name, node.name, node), "initialise", given)
            yield from _handed(node, node.arguments or ())
        case ir.Initialise():
            yield _Effect(ir.Name(node.line, node.name, node.name), "initialise", node.arguments)
            yield from _handed(node, node.arguments)
        case ir.New(arguments=given) | ir.Braces(items=given) if node.type:
            yield from _handed(node, given)
        case ir.Return(value=ir.Expression() as value):
            yield _Effect(value, "expose", access=partial(passing.of_result, node))
        case ir.Lambda() if names := _REFERENCE_CAPTURE.findall(node.captures):
            captured = (each for each in node.body.statements if isinstance(each, ir.Declare) and each.name in names)
            yield from (_Effect(each.value, "expose") for each in captured if each.value)
        case ir.Unparsed():
            yield from (_Effect(each, "presume") for each in ir.walk(node) if isinstance(each, Named))


def _of_call(call: ir.Call) -> Iterator[_Effect]:
    callee, given, name = call.callee, call.arguments, ir.called_name(call)
    if isinstance(callee, ir.Member):
        target = ir.Unary(call.line, "*", callee.base) if callee.arrow else callee.base
        if name in INSERTING:
            yield _Effect(target, "insert", given, (ELEMENT,))
        elif name in _REPLACING:
            yield _Effect(target, "assign" if given else "update", given[:1])
        elif name == "swap" and len(given) == 1:
            yield from _swapped(target, given[0])
            return
        else:
            yield _Effect(target, "expose", (), (ANY_FIELD,), partial(passing.of_receiver, call))
    elif isinstance(callee, ir.Name) and callee.text in _EXCHANGING and len(given) == 2:
        yield from _swapped(*given) if name == "swap" else [_Effect(given[0], "assign", given[1:])]
        return
    yield from _handed(call, given)


def _swapped(one: ir.Expression, other: ir.Expression) -> list[_Effect]:
    return [_Effect(one, "assign", (other,)), _Effect(other, "assign", (one,))]


def _handed(node: passing.Taker, given: Sequence[ir.Expression]) -> Iterator[_Effect]:
    for position, argument in enumerate(given):
        inner = ir.bare(argument)
        if isinstance(inner, ir.Constant):
            continue
        yield _Effect(argument, "expose", access=partial(passing.of_argument, node, position))
        if container := _container_of(inner, _GIVING_POSITION):
            yield _Effect(container, "expose", (), (ELEMENT,), partial(passing.of_elements, node, position))
        elif isinstance(inner, Named):
            yield _Effect(inner, "expose", (), (ELEMENT,), partial(passing.of_array, node, position, inner))


def _container_of(node: ir.Expression, methods: frozenset[str]) -> ir.Expression | None:
    callee = node.callee if isinstance(node, ir.Call) else None
    if not isinstance(callee, ir.Member) or callee.name not in methods:
        return None
    return ir.Unary(node.line, "*", callee.base) if callee.arrow else callee.base


def _places(node: ir.Expression, steps: tuple[str, ...], is_direct: bool) -> Iterator[_Place]:
    """The variables that an lvalue is, or is reached from, through any local references and pointers."""
    match node:
        case ir.Name():
            yield node, steps, is_direct
            if node.local and (referent := _referent(node.local)):
                yield from _places(referent[0], referent[1] + steps, is_direct)
        case ir.Member():
            yield node, steps, is_direct
            yield from (_pointees if node.arrow else _places)(node.base, (node.name, *steps), is_direct)
        case ir.Index():
            yield from _places(node.base, (ELEMENT, *steps), is_direct)
        case ir.Unary(op="*"):
            yield from _pointees(node.operand, steps, is_direct)
        case ir.Cast() if steps or type_name(node.type).reference:
            yield from _places(node.operand, steps, is_direct)
        case ir.Unary(op="...", operand=inner) | ir.Binary(op=",", right=inner):
            yield from _places(inner, steps, is_direct)
        case ir.Conditional():
            for branch in (node.then, node.otherwise):
                yield from _places(branch, steps, False)
        case ir.Call(callee=ir.Name() as name, arguments=(only,)) if name.last in _GIVING_ARGUMENT:
            yield from _places(only, steps, is_direct)
        case ir.Call(callee=ir.Name(text="std::get"), arguments=(only,)):
            yield from _places(only, (ELEMENT, *steps), is_direct)
        case ir.Call() if container := _container_of(node, _GIVING_ELEMENT):
            yield from _places(container, (ELEMENT, *steps), is_direct)


def _pointees(node: ir.Expression, steps: tuple[str, ...], is_direct: bool) -> Iterator[_Place]:
    node = ir.bare(node)
    if isinstance(node, ir.Unary) and node.op in ("&", "++", "--"):
        yield from (_places if node.op == "&" else _pointees)(node.operand, steps, is_direct)
    elif isinstance(node, ir.Binary) and node.op in ("+", "-"):
        yield from _pointees(node.left, steps, is_direct)
    elif container := _container_of(node, _GIVING_POSITION):
        yield from _places(container, (ELEMENT, *steps), is_direct)
    else:
        yield from _places(node, (POINTEE, *steps), is_direct)
        local = node.local if isinstance(node, ir.Name) else None
        if local and local.value and not type_name(local.type).reference:
            yield from _pointees(local.value, steps, False)  # it may since point elsewhere


def _referent(local: ir.Declare) -> tuple[ir.Expression, tuple[str, ...]] | None:
    """What a local reference that is not const stands for."""
    if "&" not in local.type or not type_name(local.type).reference or type_name(local.type).const:
        return None
    if local.part_of:
        whole = local.part_of[0]
        return ir.Name(whole.line, whole.name, whole.name, whole), (ELEMENT,)
    if local.element_of:
        return local.element_of, (ELEMENT,)
    bound = local.value or next(iter(local.arguments or ()), None)
    return (bound, ()) if bound else None
