"""The statements and expressions of a Python file. Function bodies stay in the source until someone asks for them."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from valhalla_audit.facts.cpp.schema import CppFacts


class Syntax(Struct, array_like=True, tag=True, gc=False, eq=False):
    """A statement or an expression. Nodes compare by identity, so each can key a table."""


class Name(Syntax, omit_defaults=True):
    """A use of a name. `name` is what Python looks up; where that is mangled, `written` is what the source has."""

    name: str
    line: int
    written: str = ""


class Attribute(Syntax, omit_defaults=True):
    """`value.name`, on the line of the name. `written` is as for a `Name`."""

    value: Expression
    name: str
    line: int
    written: str = ""


class Constant(Syntax):
    """A literal. Strings keep their escapes as written."""

    value: str | bool | int | float | None


class Argument(Struct, array_like=True, gc=False):
    """One argument of a call. `keyword` is empty for a positional one, and `*` or `**` for an unpacked one."""

    value: Expression
    keyword: str = ""


class Call(Syntax):
    """A call, on the line of its opening bracket."""

    function: Expression
    arguments: list[Argument]
    line: int


class Subscript(Syntax):
    value: Expression
    index: Expression
    line: int


class Operation(Syntax):
    """One operator as written (`+`, `not in`, `and`, `await`), or `f` for the pieces of a string.

    A slice is `:`, with None for a bound that is left out. A class pattern is `case`, of the subject and the class.
    """

    operator: str
    operands: list[Expression]
    line: int


class Conditional(Syntax):
    test: Expression
    then: Expression
    otherwise: Expression


class Starred(Syntax):
    value: Expression


class Display(Syntax):
    """A list, tuple or set, written out."""

    kind: Literal["list", "tuple", "set"]
    items: list[Expression]
    line: int


class Dictionary(Syntax):
    """A dictionary, written out. A key of None stands for `**value`."""

    pairs: list[tuple[Expression | None, Expression]]
    line: int


class Clause(Struct, array_like=True, gc=False):
    """`for target in source if test...` in a comprehension."""

    target: Expression
    source: Expression
    tests: list[Expression]


class Comprehension(Syntax):
    """A comprehension or a generator expression. Only a dictionary's has a `key`."""

    key: Expression | None
    element: Expression
    clauses: list[Clause]
    line: int


class Parameter(Struct, array_like=True, gc=False):
    name: str
    kind: Literal["positional", "keyword", "*", "**"]
    line: int
    default: Expression | None = None
    annotation: Expression | None = None


class Lambda(Syntax):
    parameters: list[Parameter]
    body: Expression
    line: int
    end_line: int


class Walrus(Syntax):
    target: Name
    value: Expression


class Yield(Syntax):
    value: Expression
    delegates: bool
    line: int


class Opaque(Syntax):
    """A value that is not kept: bytes, a long string, `...`, or with `cut` an expression nested past the limit."""

    line: int
    cut: bool = False


class Cast(Syntax):
    """In Cython: an object that is sure to be of a class. A variable that is only declared has no `value`."""

    to: Expression
    value: Expression | None
    line: int


class Extern(Syntax):
    """In Cython: what a C or C++ header declares under a name. `cpdef` makes a function `is_visible` to Python."""

    header: str
    name: str
    line: int
    is_visible: bool = False


Expression = (
    Name | Attribute | Constant | Call | Subscript | Operation | Conditional | Starred | Display | Dictionary
    | Comprehension | Lambda | Walrus | Yield | Opaque | Cast | Extern
)  # fmt: skip


class Assign(Syntax):
    """`a = b = value` has two targets; `a: int` has no value. A C declaration in Cython `is_static`."""

    targets: list[Expression]
    value: Expression | None
    line: int
    annotation: Expression | None = None
    is_static: bool = False


class Augment(Syntax):
    """`target += value`; `operator` is without its `=`."""

    target: Expression
    operator: str
    value: Expression
    line: int


class Evaluate(Syntax):
    """An expression on its own, or one of an `assert`."""

    value: Expression
    line: int


class Delete(Syntax):
    targets: list[Expression]
    line: int


class Leave(Syntax):
    how: Literal["return", "raise", "break", "continue"]
    value: Expression | None
    line: int


class Import(Syntax, omit_defaults=True):
    """One imported name: `import module [as alias]` or `from module import name [as alias]`.

    `level` counts the leading dots, and `name` may be `*`. Cython's `cimport` `is_static`.
    """

    module: str
    level: int
    name: str
    alias: str
    line: int
    is_static: bool = False


class Declare(Syntax):
    """`global` or `nonlocal`."""

    names: list[str]
    is_global: bool


class Branch(Struct, array_like=True, gc=False):
    test: Expression
    body: list[Statement]
    line: int


class If(Syntax):
    """An `if` with its `elif`s.

    A `match` is an `If` whose tests are opaque, but for the class that a pattern asks for.
    """

    branches: list[Branch]
    otherwise: list[Statement]


class Loop(Syntax):
    """`for target in source`, or without a target `while source`."""

    target: Expression | None
    source: Expression
    body: list[Statement]
    otherwise: list[Statement]
    line: int


class Handler(Struct, array_like=True, gc=False):
    type: Expression | None
    name: str
    body: list[Statement]
    line: int


class Try(Syntax):
    body: list[Statement]
    handlers: list[Handler]
    otherwise: list[Statement]
    final: list[Statement]


class Item(Struct, array_like=True, gc=False):
    """`manager as target` in a `with`."""

    manager: Expression
    target: Expression | None
    line: int


class With(Syntax):
    items: list[Item]
    body: list[Statement]
    line: int


class Field(Struct, array_like=True, gc=False):
    """An attribute of an extension type that Python can read."""

    name: str
    line: int
    condition: str


class Compiled(Struct, array_like=True, gc=False):
    """What only a definition in Cython has. `condition` is that of any `IF` round it.

    A function is kept lowered. Of classes, only an extension type has `fields`.
    """

    is_visible: bool
    condition: str
    doc: str
    function: Function | None = None
    fields: list[Field] | None = None


class FunctionDef(Syntax):
    """`start` and `end` are byte offsets from `def` to the end of the body, which `lower_function` reads.

    `name` is as written, and `in_class` is the innermost class round the definition, which mangles private names.
    """

    name: str
    decorators: list[Expression]
    line: int
    end_line: int
    start: int
    end: int
    in_class: str = ""
    compiled: Compiled | None = None


class ClassDef(Syntax):
    name: str
    decorators: list[Expression]
    bases: list[Argument]
    body: list[Statement]
    line: int
    end_line: int
    in_class: str = ""
    compiled: Compiled | None = None


Statement = (
    Assign | Augment | Evaluate | Delete | Leave | Import | Declare | If | Loop | Try | With | FunctionDef | ClassDef
)


class Function(Struct):
    """What a `def` or a lambda holds. `header` is its parameters and return annotation, on one line."""

    parameters: list[Parameter]
    returns: Expression | None
    body: list[Statement]
    header: str = ""


class PythonFacts(Struct, array_like=True):
    """A module's statements, and its number of lines. Cython also has the files that it includes, and its C side.

    `c_only` has `CLASS.NAME` for each function that is only declared, and with `cdef`. `CLASS` may be empty.
    """

    body: list[Statement]
    lines: int
    includes: list[str] = []
    native: CppFacts | None = None
    c_only: list[str] = []
