"""The intermediate representation (IR) that C and C++ bodies are lowered to, after macro expansion.

Nodes compare by identity. A node's line is in the function's own file; code that a macro brings stands on the line of
the macro's name, and a macro's arguments stay on theirs. Types are as spelled (see `spelling.type_name`).
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct


class Node(Struct, eq=False):
    line: int


class Expression(Node):
    pass


class Statement(Node):
    pass


class Name(Expression):
    """A use of a name. `local` is the local or parameter that it means, if any.

    `text` is qualified as written but has no template arguments, which `spelled` keeps.
    """

    text: str
    spelled: str
    local: Declare | None = None

    @property
    def last(self) -> str:
        return self.text.rpartition("::")[2]


class Constant(Expression):
    """A literal. Adjacent strings are joined; U+FFFD stands for a piece that an unknown macro supplies."""

    kind: Literal["string", "character", "number", "bool", "null"]
    value: str


class Member(Expression):
    """`base.name` or `base->name`, on the line of the name. `spelled` has any qualifier and template arguments."""

    base: Expression
    name: str
    spelled: str
    arrow: bool


class Call(Expression):
    """A call. Also a functional cast or a temporary, `T(x)`, and the use of a macro that was not expanded."""

    callee: Expression
    arguments: tuple[Expression, ...]
    launch: bool = False


class Index(Expression):
    base: Expression
    index: Expression


class Unary(Expression):
    """`op` is one of `* & ! - + ~ ++ --`, or `...` for a pack expansion."""

    op: str
    operand: Expression


class Binary(Expression):
    """A binary operator, including the comma and `->*`."""

    op: str
    left: Expression
    right: Expression


class Assign(Expression):
    op: str
    target: Expression
    value: Expression


class Conditional(Expression):
    test: Expression
    then: Expression
    otherwise: Expression


class Cast(Expression):
    """A C-style cast, or one of the four named casts."""

    type: str
    operand: Expression


class New(Expression):
    type: str
    arguments: tuple[Expression, ...]
    size: Expression | None
    placement: tuple[Expression, ...]  # `std::nothrow` is one


class Delete(Expression):
    operand: Expression
    array: bool


class Braces(Expression):
    """`{a, b}`, or `T{a, b}` when it has a type."""

    type: str
    items: tuple[Expression, ...]


class Designated(Expression):
    """`.name = value` among braces."""

    name: str
    value: Expression


class Lambda(Expression):
    """A lambda, or a method of a class that is defined inside a function."""

    captures: str
    parameters: tuple[Declare, ...]
    returns: str
    body: Block


class Unevaluated(Expression):
    """`sizeof(...)` and its kin, as spelled."""

    spelled: str


class Inline(Expression):
    """Statements where an expression belongs: `({ ... })`, or the argument of a macro that was not expanded."""

    body: Block


class Unparsed(Expression):
    """Code that the parser did not understand, with the pieces of it that it did. Anything may happen here."""

    pieces: tuple[Node, ...]
    too_deep: bool = False  # it was left out for its depth


class Block(Statement):
    statements: list[Statement]
    end_line: int


class Declare(Statement):
    """A local or a parameter. `value` is `= value`; `arguments` is `(a, b)` or `{a, b}`.

    A range-for variable has the range in `element_of`; a structured binding has its source and place in `part_of`.
    `cleanup` is the function that the attribute of that name calls, with the local's address, when its scope ends.
    """

    name: str
    type: str
    value: Expression | None = None
    arguments: tuple[Expression, ...] | None = None
    static: bool = False
    parameter: int | None = None
    element_of: Expression | None = None
    part_of: tuple[Declare, int] | None = None
    cleanup: str = ""


class Initialise(Statement):
    """A constructor's initialiser of a field or of a base class."""

    name: str
    arguments: tuple[Expression, ...]


class Evaluate(Statement):
    expression: Expression


class If(Statement):
    """An `if`. Where it stands for a macro that a template declares, `macro` is that one's name."""

    test: Expression
    then: Statement
    otherwise: Statement | None = None
    macro: str = ""


class Loop(Statement):
    """`while`, `for` (its first clause precedes it in a block) and, with `body_first`, `do`. No test is true."""

    test: Expression | None
    body: Statement
    step: Expression | None = None
    body_first: bool = False


class ForEach(Statement):
    variable: Declare
    range: Expression
    body: Statement


class Case(Statement):
    """A label of the enclosing switch; `default` has no value."""

    value: Expression | None


class Switch(Statement):
    """A `switch`, whose cases are labels among the body's statements."""

    value: Expression
    body: Block


class Return(Statement):
    value: Expression | None
    macro: str = ""


class Throw(Statement):
    """A `throw`. A rethrow has neither value nor type. `type` is what a template says that `macro` throws."""

    value: Expression | None
    type: str = ""
    macro: str = ""


class Jump(Statement):
    kind: Literal["break", "continue", "goto"]
    label: str = ""


class Label(Statement):
    name: str


class Handler(Statement):
    """A `catch` clause. `catch (...)` has no variable."""

    caught: Declare | None
    body: Block


class Try(Statement):
    body: Block
    handlers: tuple[Handler, ...]


class Configured(Statement):
    """Statements under an `#if`. The condition is whole: it includes those of the groups around it."""

    condition: str
    statements: list[Statement]


class Defer(Statement):
    """A scope guard that a template declares: `action` is called when the enclosing block ends."""

    action: Expression
    macro: str


class Log(Statement):
    """A log line by a macro that a template declares, with the values that go into it."""

    macro: str
    level: str
    values: tuple[Expression, ...]


class Using(Statement):
    """A local alias or using-declaration; with no name, `using namespace target`."""

    name: str
    target: str


_NOT_CHILDREN = frozenset({"line", "end_line", "local", "element_of", "part_of"})
_CHILD_FIELDS: dict[type[Node], tuple[str, ...]] = {
    kind: tuple(
        name
        for name in reversed(kind.__struct_fields__)
        if name not in _NOT_CHILDREN and not kind.__annotations__[name].startswith(("str", "bool", "int", "Literal"))
    )
    for kind in (*Expression.__subclasses__(), *Statement.__subclasses__())
    if kind.__module__ == __name__
}


def children(node: Node) -> list[Node]:
    """A node's direct parts, in source order."""
    return push_children([], node)[::-1]


def push_children(pending: list[Node], node: Node) -> list[Node]:
    """Push a node's parts on a stack, so that the first comes off first."""
    for name in _CHILD_FIELDS[type(node)]:
        child = getattr(node, name)
        if isinstance(child, Node):
            pending.append(child)
        elif child:
            pending += child[::-1]
    return pending


def walk(root: Node, lambdas: bool = True) -> Iterator[Node]:
    """Every node under `root`, itself first, in source order. Without `lambdas`, their bodies are passed over."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        if _CHILD_FIELDS[type(node)] and (lambdas or type(node) is not Lambda):
            push_children(pending, node)


def bare(expression: Expression) -> Expression:
    """An expression without the casts around it."""
    while isinstance(expression, Cast):
        expression = expression.operand
    return expression


def is_pack(argument: Expression) -> bool:
    return isinstance(argument, Unary) and argument.op == "..."


def is_hint(name: Name) -> bool:
    """Whether a call of this name only tells the compiler what its first argument is likely to be."""
    return name.last == "__builtin_expect" or name.last.lower().endswith("likely")


def called_name(call: Call) -> str:
    """The last name of what a call calls; empty when it calls the result of another expression."""
    callee = call.callee
    return callee.last if isinstance(callee, Name) else callee.name if isinstance(callee, Member) else ""
