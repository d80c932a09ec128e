"""The number formats of C++ expressions, and the tests on types that one instantiation of a template settles."""

import re
from functools import cached_property

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Trait
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.flow.values.formats import bits, built_in_format, common_format
from valhalla_audit.flow.values.vocabulary import Vocabulary
from valhalla_audit.link.cpp.constants import Value, constant, fold
from valhalla_audit.link.cpp.reading import Reading
from valhalla_audit.link.cpp.types import Bindings, Type

MAX_DEPTH = 12

_WORD = re.compile(r"\w+")
_SIZE_OF = re.compile(r"sizeof\s*\((.+)\)", re.DOTALL)
_CONDITIONALS = frozenset({"conditional", "conditional_t"})


def format_of(of: Type | None, vocabulary: Vocabulary, supplied: Bindings = ()) -> str:
    """The format of a number, or of the elements of a pointer or container. `supplied` are the build's types."""
    while of and of.arguments and of.last in vocabulary.settings.containers:
        of = of.arguments[0]
    if of is None:
        return ""
    name = dict(supplied).get(of.name, of).last
    return vocabulary.formats.get(name) or (built_in_format(name) if of.kind == "external" else "")


class Elements:
    """The number formats in one reading of a body. `supplied` are the types that the build or a macro chooses."""

    def __init__(self, reading: Reading, vocabulary: Vocabulary, supplied: Bindings = ()) -> None:
        self.reading = reading
        self._vocabulary = vocabulary
        self.supplied = supplied
        self._named: dict[str, str] = {}

    def named(self, spelled: str) -> str:
        """The format of a type as it is spelled here."""
        if spelled not in self._named:
            self._named[spelled] = format_of(self.reading.type(spelled), self._vocabulary, self.supplied)
        return self._named[spelled]

    def of(self, node: ir.Expression | ir.Declare, depth: int = MAX_DEPTH) -> str:
        """The format of an expression or of its elements; empty when it is not known.

        Containers are often declared outside the tree, so the results of their methods are guessed.
        """
        match node:
            case _ if depth == 0:
                return ""
            case ir.Declare(value=ir.Expression() as value) if type_name(node.type).plain == "auto":
                return self.of(value, depth - 1)
            case ir.Declare() if type_name(node.type).plain != "auto":
                return self.named(node.type)
            case ir.Name(local=ir.Declare() as local):
                return self.of(local, depth - 1)
            case ir.Index(base=inner) | ir.Unary(op="*" | "&" | "-" | "++" | "--", operand=inner):
                return self.of(inner, depth - 1)
            case ir.Binary(op="+" | "-" | "*" | "/"):
                left = self.reading.type_of(node.left)
                sides = [node.left] if left and left.pointers else [node.left, node.right]
                return common_format([self.of(side, depth - 1) for side in sides])
            case ir.Call():
                return self._result(node, depth)
        return format_of(self.reading.type_of(node), self._vocabulary, self.supplied)

    def explicit(self, call: ir.Call) -> tuple[str, ...]:
        """A call's template arguments, as spelled."""
        callee = call.callee
        return type_name(callee.spelled).last.arguments if isinstance(callee, ir.Name | ir.Member) else ()

    def is_array(self, node: ir.Expression | ir.Declare) -> bool:
        """Whether a callee could change this argument: anything that is not known to be a plain number."""
        of = self.reading.type_of(node)
        return of is None or bool(of.pointers or of.arguments) or not self.of(node)

    def _result(self, call: ir.Call, depth: int) -> str:
        known = self._vocabulary.call("cpp", ir.called_name(call))
        if known and known.to:
            return known.to
        if known and known.means == "load" and isinstance(call.callee, ir.Member):
            explicit = self.explicit(call)
            return self.named(explicit[0]) if explicit else self.of(call.callee.base, depth - 1)
        if isinstance(call.callee, ir.Name) and not call.callee.local and (made := self.named(call.callee.spelled)):
            return made
        return format_of(self.reading.type_of(call), self._vocabulary, self.supplied)

    # Tests

    def decide(self, node: ir.Expression, depth: int = 0) -> int | None:
        """The value of an integer or a test that the template's arguments fix; None when they do not."""
        value = fold(node, self._operand, depth)
        return value if isinstance(value, int) else None

    def _operand(self, node: ir.Expression, depth: int) -> Value | None:
        match node:
            case ir.Unevaluated() if size := _SIZE_OF.fullmatch(node.spelled):
                return None if self.reading.type(size[1]).pointers else bits(self.named(size[1])) // 8 or None
            case ir.Call(callee=ir.Name() as name, arguments=()) | (ir.Name() as name) if self._compared(name):
                return self._is_same(*self._compared(name))
            case ir.Name() if defined := self._definition(node):
                return defined[0].decide(defined[1], depth)
            case ir.Constant() | ir.Name(local=None):
                return constant(self.reading, node, depth)
        return None

    def depends_on_types(self, node: ir.Node, depth: int = MAX_DEPTH) -> bool:
        """Whether a test speaks of a template parameter, itself or through a constant, other than to call with it."""
        if isinstance(node, ir.Name | ir.Unevaluated) and not self._parameters.isdisjoint(_WORD.findall(node.spelled)):
            return True
        if isinstance(node, ir.Name):
            defined = self._definition(node) if depth else None
            return defined is not None and defined[0].depends_on_types(defined[1], depth - 1)
        is_run_time = isinstance(node, ir.Call) and node.arguments and ir.called_name(node) != "typeid"
        return not is_run_time and any(self.depends_on_types(part, depth) for part in ir.children(node))

    @cached_property
    def _parameters(self) -> set[str]:
        return {name for name, _ in (*self.reading.where.names, *self.reading.where.usings, *self.supplied)}

    def _compared(self, name: ir.Name) -> tuple[str, ...]:
        parts = type_name(name.spelled).parts
        same = (part.arguments for part in parts if part.name in self._vocabulary.settings.same_type)
        return next((arguments for arguments in same if len(arguments) == 2), ())

    def _is_same(self, one: str, other: str) -> int | None:
        types = [self.reading.type(each) for each in (one, other)]
        types = [dict(self.supplied).get(each.name, each) for each in types]
        formats = [self._vocabulary.formats.get(each.last) or built_in_format(each.last) for each in types]
        if all(formats):
            return int(formats[0] == formats[1] and (formats[0][0] != "i" or types[0].last == types[1].last))
        # A name of unknown meaning that is no template parameter, such as `bool` or `complex64`, is not a half.
        others = [each for each, format in zip(types, formats, strict=True) if not format]
        is_plain = all(each.kind != "dependent" and each.last.islower() and each.last != "type" for each in others)
        return 0 if any(formats) and is_plain and others[0].last not in _CONDITIONALS else None

    def _definition(self, name: ir.Name) -> "tuple[Elements, ir.Expression] | None":
        """The initialiser of a constant, and the context to read it in."""
        if local := name.local:
            is_fixed = local.parameter is None and type_name(local.type).const
            return (self, local.value) if is_fixed and local.value else None
        found = self.reading.find(name)
        for fact in found.variables[:1] if len(found.variables) == 1 else ():
            if fact.value and type_name(fact.type).const and (fact.has(Trait.STATIC) or not found.owner):
                inner = self.reading.cpp.reading(fact, found.owner, self.supplied)
                value = inner.body.value
                return (Elements(inner, self._vocabulary, self.supplied), value) if value else None
        return None

    def rounding(self, call: ir.Call) -> str:
        """The rounding mode that a cast's arguments name, directly or through a constant; empty when none does."""
        spelled = [each for each in self.explicit(call) if not self.named(each)]
        written = [ir.Name(call.line, type_name(each).plain, each.lstrip("&")) for each in spelled]
        modes = self._vocabulary.settings.rounding
        for argument in (*call.arguments[2:], *written):
            if named := self._modes_in(argument, 3):
                return " or ".join(named)
        number = self.decide(written[0]) if written and not call.arguments else None
        if written and number is None and written[0].text.isdecimal() and not call.arguments:
            number = int(written[0].text)
        return modes[number] if number is not None and 0 <= number < len(modes) else ""

    def _modes_in(self, node: ir.Node, depth: int) -> list[str]:
        if isinstance(node, ir.Conditional) and (test := self.decide(node.test)) is not None:
            return self._modes_in(node.then if test else node.otherwise, depth)
        if not isinstance(node, ir.Name):
            return list(dict.fromkeys(mode for part in ir.children(node) for mode in self._modes_in(part, depth)))
        last = dict(self.reading.where.names).get(node.text, node).last
        if last in self._vocabulary.settings.rounding:
            return [last]
        defined = self._definition(node) if depth else None
        return defined[0]._modes_in(defined[1], depth - 1) if defined else []
