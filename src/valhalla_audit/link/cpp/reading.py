"""One body read in one context: the type of each expression, and the declaration that each call selects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

from msgspec import Struct, structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.schema import Class, Enum, Function, Trait, Variable
from valhalla_audit.facts.cpp.spelling import FUNDAMENTAL, TypeName, type_name
from valhalla_audit.index.reads import Accrued
from valhalla_audit.link.cpp import overloads, standard
from valhalla_audit.link.cpp.bodies import Body
from valhalla_audit.link.cpp.lambdas import parameter_type
from valhalla_audit.link.cpp.names import NOTHING, Found
from valhalla_audit.link.cpp.types import DEPENDENT, PACK, Bindings, Type, Where, qualified

if TYPE_CHECKING:
    from valhalla_audit.link.cpp.resolver import CppResolver

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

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


class Reading:
    """`this` is the most that is known of the object's class, which may be derived from the method's own."""

    def __init__(self, cpp: CppResolver, lower: Callable[[], Body], where: Where, this: Type | None = None) -> None:
        self.cpp = cpp
        self._lower = lower
        self.this = this or where.owner
        self._declared_at = where
        self._names = cpp.names
        self._types: dict[ir.Node, Type | None] = {}
        self._selections: dict[ir.Node, Selection] = {}
        self._recorder = cpp.index.reads
        self._accrued = Accrued()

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

    def _accruing(self, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
        recorder = self._recorder
        outer, recorder.current = recorder.current, self._accrued.reads
        try:
            return work(*arguments)
        finally:
            recorder.current = outer

    @cached_property
    def _body(self) -> Body:
        return self._accruing(self._lower)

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
        return self.cpp.catalogue.condition(self.body.path, node.line)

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

    # Types

    def type_of(self, node: ir.Expression | ir.Declare) -> Type | None:
        """None when it is not known. References are seen through."""
        self._recorder.current.add(self._accrued)
        if node not in self._types:
            self._types[node] = None
            if isinstance(node, ir.Declare):
                self._types[node] = self._accruing(self._local, node)
            else:
                self._types[node] = self._accruing(self._expression, node)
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
            lineage = self._names.lineage(of) if of.cls else [of]
            found = self._names.member(of, operator)
            if not found.functions:
                return next(filter(None, map(standard.held, lineage)), None)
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
            items = filter(None, map(standard.element, [over, *self._names.lineage(over)]))
            return self._pointee(first, "operator*") if first else next(items, None)
        if local.part_of is not None and (whole := self.type_of(local.part_of[0])):
            return standard.part(whole, local.part_of[1])
        return parameter_type(self, local) if local.parameter is not None else None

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
                next(filter(None, map(standard.subscript, [base, *self._names.lineage(base)])), None) if base else None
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
        reading = self.cpp.reading(fact)
        value = reading.body.value
        return reading.type_of(value) if value else None

    def _result(self, function: Function, owner: Type | None, bindings: Bindings) -> Type | None:
        if type_name(function.returns).plain not in ("auto", "decltype"):
            where = self._names.where(function, owner if function.has(Trait.MEMBER) else None, bindings)
            return self._names.type(function.returns, where) if function.returns else None
        for definition in self.cpp.definitions.of(function)[:1]:
            reading = self.cpp.reading(definition, owner, bindings)
            return reading.returned(reading.body.block)
        return None

    def returned(self, block: ir.Block) -> Type | None:
        """The type of the first value that a body returns."""
        values = (node.value for node in ir.walk(block, lambdas=False) if isinstance(node, ir.Return) and node.value)
        return next(filter(None, map(self.type_of, values)), None)

    # Calls

    def select(self, call: ir.Call) -> Selection:
        self._recorder.current.add(self._accrued)
        if call not in self._selections:
            self._selections[call] = Selection(ir.called_name(call))
            self._selections[call] = self._accruing(self._select_with_result, call)
        return self._selections[call]

    def _select_with_result(self, call: ir.Call) -> Selection:
        selection = self._select(call)
        if selection.result is None and (hook := self.cpp.hook) and (result := hook.result(self, call, selection)):
            return structs.replace(selection, result=result)
        return selection

    def operator(self, node: ir.Unary | ir.Binary | ir.Index | ir.Assign) -> Selection | None:
        """The member function that an operator on an object of one of the tree's classes calls."""
        operands = ir.children(node)
        first = operands[0]
        of = self.type_of(first) if isinstance(first, ir.Expression) else None
        if of is None or of.cls is None or of.pointers:
            return None
        found = self._names.member(of, "operator[]" if isinstance(node, ir.Index) else f"operator{node.op}")
        given = [each for each in operands[1:] if isinstance(each, ir.Expression)]
        return self.among(found, given, (), of, True) if overloads.by_count(found.functions, len(given)) else None

    def construct(self, of: Type, given: Sequence[ir.Expression]) -> Selection:
        """The constructors that may build an object from these arguments."""
        found, given = self._names.member(of, of.cls.name) if of.cls else NOTHING, self.spread(given)
        if of.cls and not found.functions:
            inherited = (self._names.member(b, b.cls.name) for b in self._names.bases(of) if b.cls)
            is_inherited = any(self.cpp.catalogue.members(of.cls, b.last) for b in self._names.bases(of))
            found = next(inherited, NOTHING) if is_inherited else NOTHING
        made = structs.replace(of.plain(), exact=of.cls is not None)
        is_copy = (
            len(given) == 1
            and (source := self.type_of(given[0]))
            and source.plain() == of.plain()
            and not source.pointers
        )
        if is_copy:
            taking = [f for f in found.functions if of.last in f.parameters and "," not in f.parameters]
            found = Found(tuple(taking), found.owner)
        chosen = self.among(found, given, (), made, False) if found.functions else Selection(of.name, receiver=made)
        return structs.replace(chosen, constructs=made, result=made)

    def _select(self, call: ir.Call) -> Selection:
        callee = ir.bare(call.callee)
        if isinstance(callee, ir.Member):
            return self._select_method(callee, call.arguments)
        if not isinstance(callee, ir.Name) or callee.local:
            return self._select_value(callee, call.arguments)
        spelled = type_name(callee.spelled)
        explicit = self._names.arguments(spelled.last, self.where)
        is_type = callee.text in FUNDAMENTAL or any(callee.text == name for name, _ in self.where.names)
        found = NOTHING if is_type else self.find(callee)
        if found.variables:
            return self._select_value(callee, call.arguments)
        if len(spelled.parts) == 1 and not found.owner and (found.functions or not found.facts):
            found = Found(tuple(dict.fromkeys((*found.facts, *self._by_arguments(callee.text, call.arguments)))))
        if found.functions and (not found.owner or found.owner.last != callee.last):
            on_this = found.owner and self.this and found.owner.cls and self._names.derives(self.this, found.owner.cls)
            return self.among(found, call.arguments, explicit, self.this if on_this else None, len(spelled.parts) == 1)
        if found.facts or is_type or any(callee.text == name for name, _ in self.where.usings):
            named = self.type(callee.spelled)
            if named.cls or named.last != callee.last or is_type or named.kind == "enum":
                return (
                    self.construct(named, call.arguments) if not named.pointers else Selection(named.name, result=named)
                )
        return self._select_external(spelled, explicit, call.arguments)

    def _select_external(
        self, name: TypeName, explicit: tuple[Type, ...], given: tuple[ir.Expression, ...]
    ) -> Selection:
        last = name.last.name
        if len(name.parts) > 1 and dict(self.where.names).get(name.parts[0].name) == DEPENDENT:
            return Selection(name.plain, receiver=DEPENDENT)
        if last == "shared_from_this" and self.this:
            return Selection(f"std::{last}", result=Type("std::shared_ptr", arguments=(self.this,)))
        if len(name.parts) > 1 and name.parts[0].name != "std":
            return Selection(name.plain)
        made = Type(name.plain, arguments=explicit)
        types = [self.type_of(each) for each in given[:8]] if not explicit or last in ("get", "forward") else []
        result = standard.function_result(last, explicit, types)
        if result and last in standard.MAKERS:
            built = self.construct(explicit[0], given[last == "allocate_shared" :])
            return structs.replace(built, name=f"std::{last}", result=result)
        is_object = standard.category(made) or (explicit and standard.is_standard(made))
        return Selection(name.plain, result=result or (made if is_object else None))

    def _select_method(self, callee: ir.Member, given: tuple[ir.Expression, ...]) -> Selection:
        receiver = self.receiver(callee)
        if receiver is None:
            return Selection(callee.name)
        found = self.find(callee)
        if found.variables:
            return self._select_value(callee, given)
        if found.functions:
            explicit = self._names.arguments(type_name(callee.spelled).last, self.where)
            return self.among(found, given, explicit, receiver, "::" not in callee.spelled.partition("<")[0])
        if callee.name in ("first", "second"):
            return self._select_value(callee, given)
        outside = next((each for each in self._names.lineage(receiver) if not each.cls), receiver)
        result = standard.method_result(outside, callee.name) if standard.is_standard(outside) else None
        return Selection(f"{outside.name}::{callee.name}", receiver=outside, result=result)

    def _select_value(self, callee: ir.Expression, given: tuple[ir.Expression, ...]) -> Selection:
        of = self.type_of(callee)
        name = callee.last if isinstance(callee, ir.Name) else callee.name if isinstance(callee, ir.Member) else ""
        if of and of.cls and (found := self._names.member(of, "operator()")).functions:
            return self.among(found, given, (), of, True)
        while of and of.kind != "function" and of.last == "function" and of.arguments:
            of = of.arguments[0]
        result = of.arguments[0] if of and of.kind == "function" and of.arguments else None
        held = callee.local.value if isinstance(callee, ir.Name) and callee.local else callee
        if result is None and isinstance(held, ir.Lambda):
            result = self.returned(held.body)
        return Selection(name, pointer=callee, result=result)

    def _by_arguments(self, name: str, given: Sequence[ir.Expression]) -> list[Function]:
        """Argument-dependent lookup."""
        if not any(isinstance(fact, Function) and fact.scope for fact in self.cpp.catalogue.named(name)):
            return []
        types = [each for argument in given if (of := self.type_of(argument)) for each in (of, *of.arguments)]
        classes: list[Class] = [each.cls for each in types if each.cls]
        scopes = dict.fromkeys(cls.scope for cls in classes if cls.scope)
        return [
            function for scope in scopes for function in self._names.in_namespace(scope, name, self.where).functions
        ]

    def among(
        self,
        found: Found,
        given: Sequence[ir.Expression],
        explicit: tuple[Type, ...],
        receiver: Type | None,
        dispatched: bool,
    ) -> Selection:
        """The overloads that a call with these arguments, template arguments and object leaves."""
        given = self.spread(given)
        has_pack = any(map(ir.is_pack, given))
        functions = overloads.by_count(found.functions, None if has_pack else len(given))
        if explicit:
            functions = overloads.instantiated(self._names, functions, explicit, found.owner)
        if not functions:
            return Selection(qualified(found.functions[0]), receiver=receiver)
        needs_types = overloads.distinct(functions) > 1 or functions[0].template
        types = [self.type_of(each) for each in given] if needs_types and not has_pack else []
        if overloads.distinct(functions) > 1:
            functions = overloads.best(self._names, functions, types, found.owner, bool(receiver and receiver.const))
        first = functions[0]
        owner = found.owner
        if owner and (declaring := self._names.owner(first)) and declaring.cls is not owner.cls:
            owner = next((each for each in self._names.lineage(owner) if each.cls is declaring.cls), declaring)
        if has_pack and first.template:
            types = [self.type_of(each) for each in takewhile(lambda each: not ir.is_pack(each), given)]
        bindings = tuple(overloads.deduce(first, owner, explicit, types).items()) if first.template else ()
        results = [self._result(each, owner, bindings) for each in functions[:6]]
        result = results[0] if len({each and each.plain() for each in results}) == 1 else None
        if first.has(Trait.STATIC):
            receiver = None
        return Selection(qualified(first), tuple(functions), owner, bindings, receiver, dispatched, result=result)
