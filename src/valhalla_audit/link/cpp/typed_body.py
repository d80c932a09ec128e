"""One body in one context, with the type of each expression."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Enum, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import type_name
from valhalla_audit.index.reads import Accrued
from valhalla_audit.link.cpp import overloads, standard
from valhalla_audit.link.cpp.bodies import Body
from valhalla_audit.link.cpp.names import NOTHING, Found
from valhalla_audit.link.cpp.program import Program
from valhalla_audit.link.cpp.types import DEPENDENT, PACK, Bindings, Type, Where, qualified

_COMPARISONS = frozenset({"==", "!=", "<", ">", "<=", ">=", "&&", "||", "!"})
_CONSTANTS = {"string": standard.TEXT, "character": Type("char"), "bool": standard.BOOL, "null": standard.NULL}


class Selection(Struct, frozen=True):
    """What a call means before any definition is looked for.

    `functions` are the declarations that overload resolution leaves; there are none for what the tree does not
    declare. `name` is qualified when they are known, and otherwise as written, after its receiver's type if any.
    """

    name: str
    functions: tuple[Function, ...] = ()
    owner: Type | None = None
    bindings: Bindings = ()
    receiver: Type | None = None  # the object called on; None also when its type is not known
    dispatched: bool = False  # a virtual method would be chosen by the object's class
    constructs: Type | None = None  # the call builds an object, and `functions` are constructors
    pointer: ir.Expression | None = None  # the call goes through this value
    result: Type | None = None


class TypedBody(ABC):
    """A lowered body that can give the type of each expression. `Reading` supplies the abstract methods.

    `this` is the most that is known of the object's class, which may be derived from the method's own.
    """

    def __init__(self, program: Program, lower: Callable[[], Body], where: Where, this: Type | None = None) -> None:
        self.program = program
        self._lower = lower
        self.this = this or where.owner
        self._declared_at = where
        self._names = program.names
        self._types: dict[ir.Node, Type | None] = {}
        self._recorder = program.index.reads
        self._accrued = Accrued()

    @abstractmethod
    def select(self, call: ir.Call) -> Selection: ...

    @abstractmethod
    def operator(self, node: ir.Unary | ir.Binary | ir.Index | ir.Assign) -> Selection | None: ...

    @abstractmethod
    def of_another(self, fact: Function | Variable, this: Type | None = None, bindings: Bindings = ()) -> TypedBody:
        """The body of a function that this one calls, or the initialiser of a variable that it reads."""

    @abstractmethod
    def _generic_parameter(self, local: ir.Declare) -> Type: ...

    @property
    def body(self) -> Body:
        self._recorder.current.add(self._accrued)
        return self._body

    @property
    def nodes(self) -> list[ir.Node]:
        """Every node of the body in source order, those of its lambdas included."""
        self._recorder.current.add(self._accrued)
        return self._nodes

    @property
    def lambdas(self) -> list[ir.Lambda]:
        self._recorder.current.add(self._accrued)
        return self._lambdas

    def lambda_number(self, body: ir.Node | None) -> int | None:
        """Which of `lambdas` has this body."""
        self._recorder.current.add(self._accrued)
        return self._lambda_numbers.get(body)

    @cached_property
    def _lambdas(self) -> list[ir.Lambda]:
        return [node for node in self.nodes if type(node) is ir.Lambda]

    @cached_property
    def _lambda_numbers(self) -> dict[ir.Node | None, int]:
        return {each.body: number for number, each in enumerate(self._lambdas)}

    @property
    def where(self) -> Where:
        self._recorder.current.add(self._accrued)
        return self._where

    @cached_property
    def _body(self) -> Body:
        return self._accrued.during(self._recorder, self._lower)

    @cached_property
    def _nodes(self) -> list[ir.Node]:
        return list(ir.walk(self._body.block))

    @cached_property
    def _where(self) -> Where:
        usings = [node for node in self._nodes if type(node) is ir.Using]
        if not usings:
            return self._declared_at
        opened = tuple(each.target for each in usings if not each.name)
        named = tuple(dict.fromkeys((each.name, each.target) for each in usings if each.name))
        # An alias that means one thing in one block and another in the next is taken as not known.
        unclear = {name: DEPENDENT for name, target in named if dict(named)[name] != target}
        names = tuple((unclear | dict(self._declared_at.names)).items())
        return structs.replace(self._declared_at, names=names, opened=opened, usings=named)

    def condition(self, node: ir.Node) -> str:
        return self.program.catalogue.condition(self.body.path, node.line)

    def type(self, spelled: str) -> Type:
        return self._names.type(spelled, self.where)

    def find(self, node: ir.Expression) -> Found:
        """The declarations that a name which is not a local, or a member access, refers to."""
        if isinstance(node, ir.Name) and node.local is None:
            return self._names.lookup(type_name(node.spelled), self.where)
        if isinstance(node, ir.Member) and (receiver := self.receiver(node)):
            if "::" in node.spelled.partition("<")[0]:
                return self._names.lookup(type_name(node.spelled), structs.replace(self.where, owner=receiver.plain()))
            return self._names.member(receiver, node.name)
        return NOTHING

    def type_of(self, node: ir.Expression | ir.Declare) -> Type | None:
        """The type of an expression or a local; None when it is not known. References are seen through."""
        self._recorder.current.add(self._accrued)
        if node not in self._types:
            self._types[node] = None
            if isinstance(node, ir.Declare):
                self._types[node] = self._accrued.during(self._recorder, self._local, node)
            else:
                self._types[node] = self._accrued.during(self._recorder, self._expression, node)
        return self._types[node]

    def typed(self, of: Type | None, line: int) -> ir.Expression:
        """A stand-in for an argument that the language or a parameter pack supplies."""
        node = ir.Unevaluated(line, "")
        self._types[node] = of
        return node

    def spread(self, given: Sequence[ir.Expression]) -> Sequence[ir.Expression]:
        """Arguments, with a last `pack...` or `std::forward<T>(pack)...` written out where its types are known."""
        if not given or not isinstance(last := given[-1], ir.Unary) or not ir.is_pack(last):
            return given
        inner = last.operand
        if isinstance(inner, ir.Call) and ir.called_name(inner) in ("forward", "move") and len(inner.arguments) == 1:
            inner = inner.arguments[0]
        pack = self.type_of(inner) if isinstance(inner, ir.Name) else None
        if pack is None or pack.name != PACK:
            return given
        return (*given[:-1], *(self.typed(None if each == DEPENDENT else each, last.line) for each in pack.arguments))

    def initialising(self, value: ir.Expression) -> Sequence[ir.Expression] | None:
        """The arguments that `T name = value` gives to a constructor; None when the value may be the object itself."""
        if isinstance(value, ir.Braces) and not value.type:
            return value.items
        return (value,) if isinstance(value, ir.Constant) else None

    def receiver(self, member: ir.Member) -> Type | None:
        """The type of the object whose member is meant, behind any pointer."""
        found = self.type_of(member.base)
        found = self._pointee(found, "operator->") if found and member.arrow else found
        return self._completed(found) if found and found.kind == "external" and not found.arguments else found

    def _completed(self, of: Type) -> Type:
        """A header may only declare the class that a pointer is to, and leave its definition to this file."""
        if of.name.startswith("std::") or standard.category(of.plain()):
            return of
        here = self.type(of.name)
        return structs.replace(here, pointers=of.pointers, const=of.const) if here.cls else of

    def _pointee(self, of: Type, operator: str) -> Type | None:
        for _ in range(4):  # `operator->` is applied again to what it gives
            if of.pointers or of.kind == "dependent":
                return of.pointed(-1)
            ancestors = self._names.ancestors(of) if of.cls else [of]
            found = self._names.member(of, operator)
            if not found.functions:
                return next(filter(None, map(standard.held, ancestors)), None)
            result = self._result(found.functions[0], found.owner, ())
            if result is None or operator != "operator->":
                return result
            of = result
        return None

    def _local(self, local: ir.Declare) -> Type | None:
        spelled = type_name(local.type)
        if spelled.plain == "decltype" and spelled.last.arguments != ("auto",):
            return None
        if spelled.plain not in ("auto", "decltype"):
            found = self.type(local.type)
            is_object = found.cls and not found.pointers and not spelled.reference
            return structs.replace(found, exact=True) if is_object else found
        value = local.value or (local.arguments[0] if local.arguments else None)
        if value is not None:
            found_value = self.type_of(value)
            return structs.replace(found_value, exact=False) if found_value and found_value.pointers else found_value
        if local.element_of is not None and (over := self.type_of(local.element_of)):
            begin = self._names.member(over, "begin") if not over.pointers else NOTHING
            first = self._result(begin.functions[0], begin.owner, ()) if begin.functions else None
            items = filter(None, map(standard.element, [over, *self._names.ancestors(over)]))
            return self._pointee(first, "operator*") if first else next(items, None)
        if local.part_of is not None and (whole := self.type_of(local.part_of[0])):
            return standard.part(whole, local.part_of[1])
        return self._generic_parameter(local) if local.parameter is not None else None

    def _expression(self, node: ir.Expression) -> Type | None:
        match node:
            case ir.Name(local=ir.Declare() as local):
                return self.type_of(local)
            case ir.Name(text="this"):
                return self.this.pointed(1) if self.this else None
            case ir.Member(name="first" | "second") if (pair := self.receiver(node)) and not pair.cls:
                return standard.part(pair, node.name == "second")
            case ir.Name() | ir.Member():
                return self._declared_type(self.find(node))
            case ir.Call():
                return self.select(node).result
            case ir.Constant(kind="number"):
                is_float = "." in node.value or ("e" in node.value.lower() and "x" not in node.value.lower())
                return (Type("float") if node.value[-1] in "fF" else standard.FLOAT) if is_float else standard.INT
            case ir.Constant():
                return _CONSTANTS[node.kind]
            case ir.Cast():
                return self.type(node.type)
            case ir.New():
                return self.type(node.type).pointed(1)
            case ir.Braces():
                return self.type(node.type) if node.type else overloads.BRACES
            case ir.Lambda():
                return Type("function", "function", arguments=(self.type(node.returns),) if node.returns else ())
            case ir.Conditional():
                first = self.type_of(node.then)
                return first if first and first is not standard.NULL else self.type_of(node.otherwise)
            case ir.Assign():
                return self.type_of(node.target)
            case ir.Unevaluated():
                return Type("size_t") if node.spelled.startswith(("sizeof", "alignof")) else None
            case ir.Unary() | ir.Binary() | ir.Index():
                return self._operation(node)
        return None

    def _operation(self, node: ir.Unary | ir.Binary | ir.Index) -> Type | None:
        if not isinstance(node, ir.Index) and node.op in _COMPARISONS:
            return standard.BOOL
        if overloaded := self.operator(node):
            return overloaded.result
        if isinstance(node, ir.Index):
            base = self.type_of(node.base)
            return (
                next(filter(None, map(standard.subscript, [base, *self._names.ancestors(base)])), None)
                if base
                else None
            )
        if isinstance(node, ir.Unary):
            operand = self.type_of(node.operand)
            if operand is None or node.op not in "*&" or operand.kind == "function":
                return None if node.op == "..." else operand
            return operand.pointed(1) if node.op == "&" else self._pointee(operand, "operator*")
        left = None if node.op == "," else self.type_of(node.left)
        right = self.type_of(node.right) if left is None or standard.category(left) else None
        if node.op == "->*" or (left and left.cls and not left.pointers):
            return None
        if left and right and standard.category(right) in ("float", "string"):
            return standard.STRING if standard.category(right) == "string" else right
        return right if node.op == "," else left

    def _declared_type(self, found: Found) -> Type | None:
        fact = found.facts[0] if found.facts else None
        if isinstance(fact, Enum):
            return Type(qualified(fact), "enum")
        if not isinstance(fact, Variable):
            return standard.CALLABLE if isinstance(fact, Function) else None
        spelled = type_name(fact.type)
        if spelled.plain != "auto":
            declared = self._names.type(fact.type, self._names.where(fact, found.owner))
            is_object = declared.cls and not declared.pointers and not spelled.reference
            return structs.replace(declared, exact=True) if is_object else declared
        reading = self.of_another(fact)
        value = reading.body.value
        return reading.type_of(value) if value else None

    def _result(self, function: Function, owner: Type | None, bindings: Bindings) -> Type | None:
        if type_name(function.returns).plain not in ("auto", "decltype"):
            where = self._names.where(function, owner if function.has(Trait.MEMBER) else None, bindings)
            return self._names.type(function.returns, where) if function.returns else None
        for definition in self.program.definitions.of(function)[:1]:
            reading = self.of_another(definition, owner, bindings)
            return reading.returned(reading.body.block)
        return None

    def returned(self, block: ir.Block) -> Type | None:
        """The type of the first value that a body returns."""
        values = (node.value for node in ir.walk(block, lambdas=False) if isinstance(node, ir.Return) and node.value)
        return next(filter(None, map(self.type_of, values)), None)
