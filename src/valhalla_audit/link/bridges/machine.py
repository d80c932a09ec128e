"""An abstract interpreter for the C++ set-up code of extension modules.

It runs statements in order, and takes both branches of a test that it cannot decide. It knows only the values of
`values.py`: strings, integers, tables, functions and Python objects.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec import structs

from valhalla_audit.facts.cpp import ir
from valhalla_audit.facts.cpp.printing import spell
from valhalla_audit.facts.cpp.schema import CppFacts, Fact, Function, MacroUse, Trait, Variable
from valhalla_audit.facts.cpp.spelling import parameters, type_name
from valhalla_audit.link.bridges import aggregates, compile_time
from valhalla_audit.link.bridges.calls import SetUpCalls
from valhalla_audit.link.bridges.run import BindingLibrary, Run
from valhalla_audit.link.bridges.values import (
    Aggregate,
    Attribute,
    CodeValue,
    Exported,
    Item,
    Marker,
    Opaque,
    ReadingSource,
    Spread,
    Text,
    Value,
    Wrapper,
    carries_bindings,
)  # fmt: skip
from valhalla_audit.link.cpp import standard
from valhalla_audit.link.cpp.constants import apply, combine
from valhalla_audit.link.cpp.resolver import CppResolver
from valhalla_audit.link.cpp.types import Type
from valhalla_audit.link.cpp.writes import Named, writes_in
from valhalla_audit.model.condition import conjoin, negate
from valhalla_audit.model.coverage import Gap

MAX_STEPS = 3_000_000  # expressions evaluated from one starting point
MAX_DEPTH = 40  # of calls within calls
MAX_TURNS = 10_000  # of one loop

_SIZE = re.compile(r"sizeof[ (]+(\w+)[ )]*")

ASSIGN = "="  # the name under which a library is told of an assignment to an attribute


class Machine:
    """The interpreter, with the modules and classes that it has seen built so far."""

    def __init__(self, cpp: CppResolver) -> None:
        self.cpp = cpp
        self.libraries: list[BindingLibrary] = []
        self.calls = SetUpCalls(self)
        self.modules: list[Exported] = []
        self.loose: list[Exported] = []  # every other object, whether or not a module came to hold it
        self.blocks: list[object] = []  # a token for each block that is being run, the outermost first
        self.entered: set[Fact | ir.Lambda] = set()
        self.gaps: dict[Fact, Gap] = {}  # the first place in each where a limit was passed
        self.gaps_elsewhere: list[tuple[str, Gap]] = []  # by path, in files that are read and not run, such as SWIG's
        self._steps = 0
        self._globals: dict[tuple[str, ...], Value] = {}
        self._depth = 0

    def begin(self, origin: ReadingSource, outer: str = "", this: Value = None) -> Run:
        reading = self.cpp.reading(origin.fact, origin.this, origin.bindings)
        if reading.body.excess:
            self._give_up(origin.fact, origin.fact.line, reading.body.excess)
        return Run(origin, reading, outer, this)

    def generated(self, use: MacroUse) -> CppFacts:
        """What a macro's use declares."""
        facts = self.cpp.bodies.generated(use)
        if use in self.cpp.bodies.excess:
            self._give_up(use, use.line, self.cpp.bodies.excess[use])
        return facts

    def _give_up(self, fact: Fact, line: int, excess: str) -> None:
        if fact not in self.gaps:
            self.gaps[fact] = Gap(line, max(line, fact.end_line), f"bindings may be missing: {excess}")

    def enter(self, origin: ReadingSource, arguments: Sequence[Value], outer: str = "", this: Value = None) -> Value:
        """Run a function."""
        run = self.begin(origin, outer, this)
        self.entered.add(origin.fact)
        listed = parameters(origin.fact.parameters) if isinstance(origin.fact, Function) else ()
        declared = self.cpp.definitions.declaration(origin.fact) if isinstance(origin.fact, Function) else None
        defaults = (
            [compile_time.default(run, each.default) for each in parameters(declared.parameters)[len(arguments) :]]
            if declared and listed
            else []
        )
        return self._body(run, run.reading.body.parameters, [*arguments, *defaults], run.reading.body.block)

    def apply(self, code: Value, arguments: Sequence[Value], outer: str, types: Sequence[Type] = ()) -> Value:
        """Run a lambda or a named function. `types` are what a generic lambda's parameters stand for."""
        if not isinstance(code, CodeValue):
            return None
        if isinstance(code.node, ir.Name):
            functions = [each for f in code.reading.find(code.node).functions for each in self.cpp.definitions.of(f)]
            results = [self.enter(ReadingSource(each), arguments, outer) for each in dict.fromkeys(functions)]
            return next(filter(None, results), None)
        assert isinstance(code.run, Run)
        self.entered.add(code.node)
        run = structs.replace(code.run, outer=outer, returned=[])
        for parameter, meaning in zip(code.node.parameters, types, strict=False):
            run = run.naming(parameter.name, meaning)
        return self._body(run, code.node.parameters, arguments, code.node.body)

    def _body(self, run: Run, declared: Sequence[ir.Declare], arguments: Sequence[Value], block: ir.Block) -> Value:
        if self._depth >= MAX_DEPTH:
            self._give_up(run.origin.fact, block.line, f"calls nested more than {MAX_DEPTH} deep")
            return None
        for number, parameter in enumerate(declared):
            given = arguments[number] if number < len(arguments) else None
            run.locals[parameter] = Spread(tuple(arguments[number:])) if parameter.type.endswith("...") else given
        self._depth += 1
        self._statements(run, block.statements)
        self._depth -= 1
        if not self._depth:
            self._steps = 0
        values = [value for value in run.returned if value is not None]
        if objects := [value for value in values if not isinstance(value, Text | int | Opaque)]:
            return objects[0]
        return values[0] if len({getattr(value, "value", value) for value in run.returned}) == 1 and values else None

    # Statements. Each gives true when the function has surely returned.

    def _statements(self, run: Run, statements: Sequence[ir.Statement]) -> bool:
        self.blocks.append(object())
        has_returned = self._in_order(run, statements)
        self.blocks.pop()
        return has_returned

    def _in_order(self, run: Run, statements: Sequence[ir.Statement]) -> bool:
        for statement in statements:
            if isinstance(statement, ir.Using):
                meant = compile_time.resolve(run, statement.target) if statement.name else None
                if meant and (meant.last != statement.name or meant.cls) and meant.name not in ("pybind11", "nanobind"):
                    run = run.naming(statement.name, meant)
            elif self._statement(run, statement):
                return True
        return False

    def _statement(self, run: Run, node: ir.Statement) -> bool:
        match node:
            case ir.Evaluate():
                self.value(run, node.expression)
            case ir.Declare():
                run.locals[node] = self._declared(run, node)
            case ir.Block():
                return self._statements(run, node.statements)
            case ir.Return():
                run.returned.append(self.value(run, node.value) if node.value else None)
                return True
            case ir.If():
                return self._branch(run, node)
            case ir.Configured() if self.cpp.catalogue.configuration.allows(conjoin(run.outer, node.condition)):
                self._in_order(run, node.statements)
            case ir.Loop():
                self._loop(run, node)
            case ir.ForEach():
                table = self.value(run, node.range)
                only = table if isinstance(node.range, ir.Braces) else None
                for item, under in table.rows() if isinstance(table, Aggregate) else [(None, ())]:
                    run.locals[node.variable] = item.value if item else only
                    self._statement(structs.replace(run, outer=conjoin(run.outer, *under)), node.body)
            case ir.Initialise() if isinstance(run.this, Wrapper):
                self.calls.initialise(run, node, run.this)
            case ir.Try() | ir.Switch():
                if isinstance(node, ir.Switch):
                    self.value(run, node.value)
                for statement in node.body.statements if isinstance(node, ir.Switch) else [node.body]:
                    self._statement(run, statement)
        return False

    def _branch(self, run: Run, node: ir.If) -> bool:
        test = self.value(run, node.test)
        if isinstance(test, Text | int | Exported) and not compile_time.is_checked(test, node):
            taken = node.then if test != 0 else node.otherwise
            return taken is not None and self._statement(run, taken)
        # A test on types that cannot be settled here is settled by the compiler, like an `#if`.
        unsettled = f"({spell(node.test)})" if compile_time.is_about_types(run, node.test) else ""
        returned = [
            branch is not None and self._statement(structs.replace(run, outer=conjoin(run.outer, condition)), branch)
            for branch, condition in ((node.then, unsettled), (node.otherwise, unsettled and negate(unsettled)))
        ]
        return all(returned)

    def _loop(self, run: Run, node: ir.Loop) -> None:
        """Run a loop turn by turn while its test is known; otherwise once, with its counter unknown."""
        for turn in range(MAX_TURNS):
            test = self.value(run, node.test) if node.test and node.step else None
            if not isinstance(test, int | Text | Aggregate) or (isinstance(test, Aggregate) and test.is_table):
                if turn == 0:
                    self._forget_counters(run, node)
                    self._statement(run, node.body)
                return
            if test == 0 or node.step is None or self._statement(run, node.body):
                return
            self.value(run, node.step)
        if node.test and self.value(run, node.test) != 0:
            self._give_up(run.origin.fact, node.line, f"a loop of more than {MAX_TURNS:,} turns")

    @staticmethod
    def _forget_counters(run: Run, node: ir.Loop) -> None:
        numbers = {local for local, value in run.locals.items() if isinstance(value, int)}

        def is_counted(variable: Named) -> bool:
            return isinstance(variable, ir.Name) and variable.local in numbers

        for write in writes_in(run.reading, node, is_counted):
            if write.local and write.changes_variable and write.kind not in ("initialise", "presume"):
                run.locals[write.local] = None

    def _declared(self, run: Run, node: ir.Declare) -> Value:
        if node.part_of:
            return aggregates.at(run.locals.get(node.part_of[0]), node.part_of[1])
        if node.value is not None and not isinstance(node.value, ir.Braces):
            value = self.value(run, node.value)
            if isinstance(value, Exported):  # a library may give meaning to the conversion
                self.calls.offer(run, node, type_name(node.type).last.name, (), None, [value])
            return value
        given = node.value.items if node.value and not node.value.type else node.arguments
        if given is None and node.value:
            return self.value(run, node.value)
        return self.build(run, node, run.reading.type(node.type), given)

    def build(self, run: Run, node: ir.Node, of: Type, given: Sequence[ir.Expression] | None) -> Value:
        """An object of a type, from the expressions in its braces or parentheses."""
        if of.name == "auto" and given and len(given) == 1:
            return self.value(run, given[0])
        if aggregates.is_aggregate(self.cpp, of) or (of.name == "auto" and given):
            return self.aggregate(run, Aggregate(of), given or ())
        return self.calls.construct(run, node, of, given) if given else None

    def aggregate(self, run: Run, made: Aggregate, given: Sequence[ir.Expression]) -> Aggregate:
        inner = standard.element(made.type) if made.type and made.is_table else None
        for each in given:
            node = each.value if isinstance(each, ir.Designated) else each
            if isinstance(node, ir.Braces) and not node.type:
                value: Value = self.aggregate(run, Aggregate(inner), node.items)
            else:
                value = self.value(run, node)
            name = each.name if isinstance(each, ir.Designated) else ""
            made.items.append(Item(value, run.place(each), run.reading.condition(each), name))
        return made

    # Expressions

    def values(self, run: Run, nodes: Sequence[ir.Expression]) -> list[Value]:
        found = [self.value(run, node) for node in nodes]
        return [each for value in found for each in (value.values if isinstance(value, Spread) else (value,))]

    def value(self, run: Run, node: ir.Expression) -> Value:
        self._steps += 1
        if self._steps > MAX_STEPS:
            self._give_up(run.origin.fact, node.line, f"set-up code that runs past {MAX_STEPS:,} expressions")
            return None
        match node:
            case ir.Call():
                return self.calls.call(run, node)
            case ir.Constant(kind="string"):
                return None if "\ufffd" in node.value else Text(node.value, run.place(node))
            case ir.Unevaluated() if node.spelled.startswith("offsetof"):
                return Opaque("::".join(part.strip() for part in node.spelled.partition("(")[2][:-1].split(",")))
            case ir.Constant() | ir.Unevaluated():
                return compile_time.number(run, node)
            case ir.Name(local=ir.Declare() as local):
                return run.locals[local] if run.locals.get(local) is not None else compile_time.named(run, node)
            case ir.Name():
                return self._named(run, node)
            case ir.Lambda():
                return CodeValue(run.origin, run.reading, node, run)
            case ir.Cast():
                return compile_time.cast(run, node.type, self.value(run, node.operand))
            case ir.Braces():
                return self.build(run, node, run.reading.type(node.type or "auto"), node.items)
            case ir.Member():
                return self._field(run, node)
            case ir.Index():
                base, index = self.value(run, node.base), self.value(run, node.index)
                return aggregates.at(base, index) if isinstance(index, int) else base
            case ir.Unary():
                return self._unary(run, node)
            case ir.Binary():
                return self._binary(run, node)
            case ir.Assign():
                return self._assign(run, node)
            case ir.Conditional():
                test = self.value(run, node.test)
                if isinstance(test, Text | int):
                    return self.value(run, node.then if test != 0 else node.otherwise)
                results = [self.value(run, node.then), self.value(run, node.otherwise)]
                return next((each for each in results if each and not isinstance(each, Text | int)), None)
            case ir.New(size=ir.Expression()) if node.type in aggregates.LAYOUTS:
                return Aggregate(run.reading.type(f"{node.type} *"))
            case ir.New():
                return self.build(run, node, run.reading.type(node.type), node.arguments)
            case ir.Inline():
                self._statements(run, node.body.statements)
            case ir.Unparsed():
                for piece in node.pieces:
                    self._statement(run, piece if isinstance(piece, ir.Statement) else ir.Evaluate(node.line, piece))  # type: ignore[arg-type]
        return None

    def _held(self, instance: Wrapper, name: str) -> Value:
        """The value of a field. Where the object's base is a handle, an inherited pointer is what that stands for."""
        if name in instance.fields or not isinstance(instance.base, Exported):
            return instance.fields.get(name)
        found = self.cpp.names.member(instance.type, name)
        is_inherited = found.owner is not None and found.owner.cls is not instance.type.cls
        return instance.base if is_inherited and any("*" in each.type for each in found.variables) else None

    def _field(self, run: Run, node: ir.Member) -> Value:
        base = self.value(run, node.base)
        if isinstance(base, Wrapper | Aggregate):
            return (
                self._held(base, node.name)
                if isinstance(base, Wrapper)
                else aggregates.field(self.cpp, base, node.name)
            )
        fields = run.reading.find(node).variables if node.arrow else []
        return self._globals.get(_identity(self.cpp, fields[0])) if fields else None

    def _named(self, run: Run, node: ir.Name) -> Value:
        if node.text == "this":
            return run.this
        if isinstance(run.this, Wrapper) and (
            (held := self._held(run.this, node.text)) or node.text in run.this.fields
        ):
            return held
        found = run.reading.find(node)
        if found.functions or (found.variables and found.owner and not found.variables[0].has(Trait.STATIC)):
            return CodeValue(run.origin, run.reading, node)
        known: Value = compile_time.named(run, node)
        if known is None and found.variables:
            known = self.variable(_defining(found.variables))
        elif not found.facts and (variables := self.calls.undeclared(node.text, Variable)):
            known = self.variable(variables[0])
        return Opaque(node.text) if known is None else known

    def variable(self, variable: Variable) -> Value:
        """What a global variable holds by now. Its initialiser is evaluated on first use."""
        key = _identity(self.cpp, variable)
        if key not in self._globals:
            self._globals[key] = None
            defined = next(iter(self.cpp.definitions.of_variable(variable)), variable)
            run = self.begin(ReadingSource(defined))
            of = self.cpp.names.type(defined.type, self.cpp.names.where(defined))
            value = run.reading.body.value if defined.value else None
            if aggregates.is_aggregate(self.cpp, of) and (
                isinstance(value, ir.Braces) or (value is None and "*" not in defined.type)
            ):
                made = self._globals[key] = Aggregate(of)  # first, since its own items may name it
                self.aggregate(run, made, value.items if value else ())
            elif value is not None and not of.cls:
                held = self.value(run, value)
                self._globals[key] = (
                    Text(held.value) if isinstance(held, Text) else None if isinstance(held, int) else held
                )
        return self._globals[key]

    def _unary(self, run: Run, node: ir.Unary) -> Value:
        is_first = node.op == "&" and isinstance(node.operand, ir.Index) and isinstance(node.operand.index, ir.Constant)
        operand = self.value(
            run, node.operand.base if isinstance(node.operand, ir.Index) and is_first else node.operand
        )
        if node.op == "&" and isinstance(operand, Opaque) and isinstance(node.operand, ir.Name):
            return CodeValue(run.origin, run.reading, node.operand)
        if not isinstance(operand, int) or node.op in "&*...":
            return (0 if isinstance(operand, Text) else None) if node.op == "!" else operand
        folded = combine(node.op[0], operand, 1) if node.op in ("++", "--") else apply(node.op, operand)
        result = folded if isinstance(folded, int) else None
        if node.op in ("++", "--") and isinstance(node.operand, ir.Name) and node.operand.local:
            run.locals[node.operand.local] = result
        return result

    def _binary(self, run: Run, node: ir.Binary) -> Value:
        if node.op == "/" and isinstance(node.left, ir.Unevaluated) and (sized := _SIZE.fullmatch(node.left.spelled)):
            local = next((each for each in reversed(run.locals) if each.name == sized[1]), None)
            return aggregates.length(self.value(run, ir.Name(node.line, sized[1], sized[1], local)))
        left, right = self.value(run, node.left), self.value(run, node.right)
        if node.op == ",":
            return right
        return _combined(node.op, left, right)

    def _assign(self, run: Run, node: ir.Assign) -> Value:
        target, value = ir.bare(node.target), self.value(run, node.value)
        if node.op != "=":
            value = _combined(node.op[:-1], self.value(run, target), value)
            if isinstance(value, Marker):
                return Marker("operator", (Opaque(node.op), *value.values[1:]))
        while isinstance(target, ir.Unary) and target.op == "*":
            target = target.operand
        if isinstance(target, ir.Name) and target.local:
            # Both branches of a test run, so a null from the failing one must not wipe out an object.
            if value or not isinstance(run.locals.get(target.local), Exported | Aggregate):
                run.locals[target.local] = value
        elif isinstance(target, ir.Name):
            if isinstance(run.this, Wrapper) and run.reading.find(target).owner:
                run.this.fields[target.text] = value
            elif (variables := run.reading.find(target).variables) and value and not isinstance(value, int):
                self._globals[_identity(self.cpp, _defining(variables))] = value
        elif isinstance(target, ir.Member):
            base = self.value(run, target.base)
            if isinstance(base, Aggregate):
                base.fields[target.name] = Item(value, run.place(node), run.condition(node))
            elif isinstance(base, Wrapper):
                base.fields[target.name] = value
            elif carries_bindings(value) and (fields := run.reading.find(target).variables):
                # A module's state is an object that is not known here, but there is only one of it.
                self._globals[_identity(self.cpp, fields[0])] = value
        elif isinstance(value, Aggregate) and (table := self._table_of(run, target)):
            table.items.append(Item(value, run.place(node), run.condition(node)))
        elif isinstance(attribute := self.value(run, target), Attribute):
            self.calls.offer(run, node, ASSIGN, (), attribute, [value, Opaque(spell(node.value, 4))])
        return None if isinstance(target, ir.Call) else value  # `py::arg("x") = "default"` is no docstring

    def _table_of(self, run: Run, row: ir.Expression) -> Aggregate | None:
        """The local table of the C API's records that is being filled, row by row."""
        base = row.base if isinstance(row, ir.Index) else None
        table = run.locals.get(base.local) if isinstance(base, ir.Name) and base.local else None
        if isinstance(table, Aggregate) and table.type and table.is_table and table.type.last in aggregates.LAYOUTS:
            return table
        return None


def _combined(op: str, left: Value, right: Value) -> Value:
    if any(isinstance(each, Opaque) and each.spelled.endswith("::self") for each in (left, right)):
        return Marker("operator", (Opaque(op), left, right))
    if op == "|" and isinstance(left, Opaque) and isinstance(right, Opaque):  # flags
        return Opaque(f"{left.spelled} | {right.spelled}")
    is_record = isinstance(left, Aggregate) and not left.is_table
    if op in ("==", "!=") and right == 0 and (isinstance(left, Text) or is_record):  # the end of a table
        return int(op == "!=")
    if isinstance(left, Text) and isinstance(right, int) and op == "+":
        return Text(left.value[right:]) if 0 <= right < len(left.value) else None
    if isinstance(left, Aggregate) and op == "+":
        return left
    plain = [
        each.value if isinstance(each, Text) else each if isinstance(each, int) else None for each in (left, right)
    ]
    result = combine(op, plain[0], plain[1])
    return Text(result) if isinstance(result, str) else result if isinstance(result, int) else None


def _defining(variables: Sequence[Variable]) -> Variable:
    """The declaration with a value. Where source files include each other, a static variable may have several."""
    return next((each for each in variables if each.value), variables[0])


def _identity(cpp: CppResolver, variable: Variable) -> tuple[str, ...]:
    owner = cpp.names.owner(variable)
    scope = (owner.name,) if owner else (*variable.scope, *variable.qualifier)
    return (variable.path if variable.has(Trait.LOCAL) else "", *scope, variable.name)
