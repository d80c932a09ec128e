"""Schema files, from which a framework's build generates operators, their Python and their glue."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.templates.registries import Matcher


class _Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Generated(_Table, frozen=True, kw_only=True):
    """A `[[schema.python]]` table: for each entry that satisfies `where`, the module or class `owner` gains a name.

    Calling a `function` runs the entry. Calling a `class` gives an object that does so.
    """

    owner: str
    name: tuple[str, ...] = ("{name}",)
    kind: Literal["function", "class"] = "function"
    where: dict[str, str] = {}


class Runs(_Table, frozen=True, kw_only=True):
    """A `[[schema.runs]]` table: what the code that is generated from an entry calls, where `where` is satisfied.

    function     a C++ function in the schema's `scope`
    operator_in  the operator that another schema's file of this name defines
    python       a function of the tree, by its dotted name
    outside      a function of a library; a file that matches `renamed_in` may map the key to another name
    """

    function: str = ""
    operator_in: str = ""
    python: str = ""
    outside: str = ""
    renamed_in: str = ""
    backend: str = ""
    where: dict[str, str] = {}

    def __post_init__(self) -> None:
        if sum(map(bool, (self.function, self.operator_in, self.python, self.outside))) != 1:
            raise ValueError("it needs exactly one of the keys 'function', 'operator_in', 'python' and 'outside'")


class Schema(Matcher, Struct, frozen=True, kw_only=True):
    """A `[[schema]]` table: YAML files of operators, from which the build generates code.

    With `signature`, a file is a list; that, `delegate` and `structured` are the names of an entry's fields.
    Without, a file maps names to entries, and `key` and the keys after it apply. Of several patterns, the first counts
    for which the entry has every `{field.subfield}`. `{name}` is the entry's name, `{Name}` that in CamelCase, and
    `{key}` its operator's.
    """

    id: str
    path: str
    purpose: Literal["kernel", "gradient"] = "kernel"
    signature: str = ""
    namespace: str = ""  # of the operators' keys
    scope: str = ""  # the C++ namespace in which the file's functions and formulas are looked up
    dispatch: dict[str, str] = {}  # fields that map back ends to functions, each with those functions' namespace
    delegate: str = ""
    structured: str = ""
    structured_registry: str = ""  # the id of the registry that holds the functions of a structured entry
    called_in: tuple[str, ...] = ()  # C++ namespaces that get a generated function for each entry
    methods_of: tuple[str, ...] = ()  # C++ classes that get a generated method
    suffixes: tuple[str, ...] = ()  # that generated names may carry; for gradients, names that share a formula
    out_suffixes: tuple[str, ...] = ()  # that choose the overloads which write into an argument
    types: dict[str, str] = {}  # the schema's types, in C++
    composite: tuple[str, ...] = ()  # labels of functions that are differentiated through, despite a formula
    given: dict[str, str] = {}  # the names that a formula may use besides its parameters, with their C++ types

    key: tuple[str, ...] = ()  # patterns of an operator's key; without them, entries are only Python
    constants: tuple[str, ...] = ()  # patterns of the generated C++ constants that stand for the key
    returns: str = ""  # the path of the fields that hold the types of the results
    alias: str = ""  # the field that names the entry which this one stands for
    python: tuple[Generated, ...] = ()
    runs: tuple[Runs, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.signature) == bool(self.key or self.python):
            raise ValueError("a schema needs the key 'signature', or else 'key' or 'python'")
