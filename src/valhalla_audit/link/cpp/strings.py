"""What a string that a body builds may be, as a regular expression. A piece that is not known matches anything."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from valhalla_audit.facts.cpp import ir
from valhalla_audit.link.cpp.passing import Access, of_argument
from valhalla_audit.link.cpp.reading import Reading

ANY = ".*"
MAX_FORMS = 64

Forms = list[str]

_MAX_DEPTH = 8
_SAME = frozenset({"c_str", "data", "str", "move", "string", "string_view"})
_PLACEHOLDER = re.compile(r"\\\{[^{}]*\\\}|%[a-z]")


def forms(reading: Reading, node: ir.Expression, depth: int = 0) -> Forms:
    """The strings that an expression may be: `"add_" + dtype` gives `["add_.*"]`."""
    match ir.bare(node) if depth < _MAX_DEPTH else None:
        case ir.Constant(kind="string" | "character", value=text):
            return [re.escape(text).replace("\ufffd", ANY)]
        case ir.Conditional(then=then, otherwise=otherwise):
            return _either(forms(reading, then, depth + 1), forms(reading, otherwise, depth + 1))
        case ir.Binary(op="+", left=left, right=right):
            return _then(forms(reading, left, depth), forms(reading, right, depth + 1))
        case ir.Name(local=ir.Declare() as local) if local.parameter is None:
            return _Variable(reading, local, node, depth + 1).forms()
        case ir.Call() as call:
            return _result(reading, call, depth + 1)
    return [ANY]


def _result(reading: Reading, call: ir.Call, depth: int) -> Forms:
    name = ir.called_name(call)
    if name in _SAME and (call.arguments or isinstance(call.callee, ir.Member)):
        return forms(
            reading,
            call.callee.base if isinstance(call.callee, ir.Member) and not call.arguments else call.arguments[0],
            depth,
        )
    if name == "format" and call.arguments:
        return [_PLACEHOLDER.sub(ANY, each) for each in forms(reading, call.arguments[0], depth)]
    cpp, found = reading.cpp, list[str]()
    for definition in (each for declared in reading.select(call).functions for each in cpp.definitions.of(declared)):
        inner = cpp.reading(definition)
        leaves = (each for each in ir.walk(inner.body.block, lambdas=False) if isinstance(each, ir.Return))
        found = _either(found, *(forms(inner, each.value, depth + 2) for each in leaves if each.value))
    return found or [ANY]


class _Variable:
    """Runs the statements that change a local, in order, as far as its use."""

    def __init__(self, reading: Reading, local: ir.Declare, use: ir.Expression, depth: int) -> None:
        self._reading = reading
        self._local = local
        self._use = use
        self._depth = depth
        self._at_use: Forms | None = None

    def forms(self) -> Forms:
        self._after(self._reading.body.block, [""])
        return self._at_use or [ANY]

    def _after(self, node: ir.Node, before: Forms) -> Forms:
        if self._at_use is not None:
            return before
        if node is self._use:
            self._at_use = before
        if node is self._local:
            given = self._local.value or next(iter(self._local.arguments or ()), None)
            return forms(self._reading, given, self._depth) if given else [""]
        if isinstance(node, ir.If):
            before = self._after(node.test, before)
            otherwise = self._after(node.otherwise, before) if node.otherwise else before
            return _either(self._after(node.then, before), otherwise)
        found = before
        if isinstance(node, ir.Switch):
            return self._cases(node.body.statements, before)
        for child in ir.children(node):
            found = self._after(child, found)
        if isinstance(node, ir.Loop | ir.ForEach) and found != before:
            return _then(before, [ANY])
        return self._changed(node, found) if self._at_use is None else found

    def _cases(self, statements: Sequence[ir.Statement], before: Forms) -> Forms:
        ends, current = list[str](), before
        for each in statements:
            if isinstance(each, ir.Case):
                ends, current = _either(ends, current) if current is not before else ends, before
            else:
                current = self._after(each, current)
        return _either(ends, current)

    def _changed(self, node: ir.Node, before: Forms) -> Forms:
        added: Sequence[ir.Expression] = ()
        match node:
            case ir.Assign(op="=") if self._is_it(node.target):
                is_grown = any(map(self._is_it, ir.walk(node.value)))
                return [ANY] if is_grown else forms(self._reading, node.value, self._depth)
            case ir.Assign(op="+=") if self._is_it(node.target):
                added = [node.value]
            case ir.Evaluate(expression=ir.Binary(op="<<") as stream):
                first, *rest = _streamed(stream)
                added = rest if self._is_it(first) else ()
            case ir.Call(callee=ir.Member(name="append") as method) if self._is_it(method.base):
                added = node.arguments[:1]
            case ir.Call(arguments=(first, *rest)) if self._is_it(first) and rest:
                # A function that fills its first argument from the others.
                added = rest if of_argument(node, 0, self._reading) is Access.WRITES else ()
        for each in added:
            before = _then(before, forms(self._reading, each, self._depth))
        return before

    def _is_it(self, node: ir.Node) -> bool:
        return isinstance(node, ir.Name) and node.local is self._local


def _streamed(node: ir.Expression) -> Iterator[ir.Expression]:
    if isinstance(node, ir.Binary) and node.op == "<<":
        yield from _streamed(node.left)
        yield node.right
    else:
        yield node


def _either(*several: Forms) -> Forms:
    found = list(dict.fromkeys(each for some in several for each in some))
    if len(found) <= MAX_FORMS:
        return found
    starts = list(dict.fromkeys(each.partition(ANY)[0].rstrip("\\") + ANY for each in found))
    return starts if len(starts) <= MAX_FORMS else [ANY]


def _then(starts: Forms, ends: Forms) -> Forms:
    ends = ends if len(starts) * len(ends) <= MAX_FORMS else [ANY]
    return _either([(start + end).replace(ANY + ANY, ANY) for start in starts for end in ends])
