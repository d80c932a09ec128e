"""What one C-family file declares. Types are kept as spelled; bodies and initialisers as spans of the file's text.

Facts are stored by content, so `path` is empty until the index fills it in. Each compares by identity.
"""

from enum import IntEnum

from msgspec import Struct

from valhalla_audit.syntax.directives import ConditionLayout, Define, Include

Scope = tuple[str, ...]

CYTHON = "__cython"  # the namespace of all that Cython declares, so that none of it is taken for a C function

# Lines. No analysis may tell longer ones apart, so that an edit inside one leaves a file's declarations alone.
LONG = 8  # between two places of a file
LONG_FUNCTION = 30


class Trait(IntEnum):
    """Bits of `Fact.traits`. Not a flag enumeration, whose operators would cost a tenth of extraction."""

    VIRTUAL = 1  # also by `override` or `final`
    PURE = 2
    STATIC = 4
    CONST = 8
    LOCAL = 16  # internal linkage: `static` outside a class, or in an unnamed namespace
    EXTERN_C = 32
    KERNEL = 64  # `__global__`, or Metal's `kernel`
    MEMBER = 128  # written inside its class
    FINAL = 256
    DEFAULTED = 512  # `= default` or `= delete`
    SPECIALISED = 1024
    EXTERN = 2048
    TEMPLATE = 4096
    MACRO = 8192  # a body that follows a macro; the name is the macro with its arguments
    EXPLICIT = 16384
    VARIANT = 32768  # a member of a union, which nothing constructs or destroys unasked
    METAL = 65536  # of a kernel
    CUDA = 131072  # of a kernel; HIP is written alike
    MANAGED = 262144  # a class in Cython: a variable of its type is a reference to an object
    REPEATED = 524288  # such a class without fields, which a `.pxd` file may declare with them


class Span(Struct, array_like=True, frozen=True, gc=False, omit_defaults=True):
    """A stretch of a file: offsets into `Snapshot.text`, and the line that the first stands on.

    `checksum` is that of the text where it says something of the declaration: a value, a macro's use, or a body from
    which a type is deduced. `values` are those of a template's variables (see `repeats.py`).
    """

    start: int
    end: int
    line: int
    checksum: int = 0
    values: tuple[tuple[str, str], ...] = ()


class Fact(Struct, array_like=True, eq=False, gc=False):
    """The base of all declarations.

    `scope` holds the enclosing namespaces and classes, without unnamed and inline namespaces.
    """

    name: str
    scope: Scope
    line: int
    end_line: int
    traits: int
    path: str

    def has(self, traits: int) -> bool:
        return bool(self.traits & traits)


class Function(Fact):
    """A function's definition, whose `body` starts at a constructor's initialisers, or a declaration, with none."""

    qualifier: Scope  # `A::B` in `void A::B::f()`
    returns: str
    parameters: str  # with the parentheses; see `spelling.parameters`
    template: tuple[str, ...]
    body: Span | None
    pack: str = ""  # the template parameter that is a pack
    arguments: tuple[str, ...] = ()  # of a specialisation
    length: int = 0  # the lines below its name, up to `LONG_FUNCTION`, less comments and blank lines
    code: str = ""  # what to read in place of the body, where that is not C++: a snippet (see `syntax.snippet`)


class Class(Fact):
    qualifier: Scope
    bases: tuple[str, ...]
    template: tuple[str, ...]
    arguments: tuple[str, ...] = ()  # of a specialisation


class Variable(Fact):
    """A variable outside functions, or a field. `value` spans `= ...`, `(...)` or `{...}`."""

    qualifier: Scope
    type: str
    value: Span | None


class Alias(Fact):
    """A typedef, an alias, a namespace alias, or `using a::b` (whose name is `b`)."""

    target: str
    template: tuple[str, ...]


class Enumerator(Struct, array_like=True, gc=False):
    name: str
    line: int
    value: str  # as spelled; empty for one more than the last


class Enum(Fact):
    scoped: bool
    members: list[Enumerator]


class MacroUse(Fact):
    """A macro used where a declaration belongs. `function` is the body that follows it, as an index into `functions`.

    An argument of more than `MAX_ARGUMENT` characters is kept as "..."; `span` covers the whole statement.
    """

    arguments: tuple[str, ...]
    span: Span
    function: int | None


MAX_ARGUMENT = 200


class CppFacts(Struct, array_like=True):
    """All that one file declares, with its includes, its macros and the `layout` of its `#if` conditions."""

    layout: ConditionLayout
    includes: list[Include]
    defines: list[Define]
    functions: list[Function] = []
    classes: list[Class] = []
    variables: list[Variable] = []
    aliases: list[Alias] = []
    enums: list[Enum] = []
    uses: list[MacroUse] = []
    directives: list[Alias] = []  # `using namespace`, each with the namespace as its target

    def declared(self) -> list[Fact]:
        return [*self.functions, *self.classes, *self.variables, *self.aliases, *self.enums]
