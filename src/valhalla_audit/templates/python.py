"""What a framework does in Python that its source does not show.

Classes and functions are given by a dotted name under which they can be imported.
"""

from msgspec import Struct


class _Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Convention(_Table, frozen=True, kw_only=True):
    """A `[[python.convention]]` table: calling `call` on a subclass of `base` runs the subclass's methods in `runs`.

    With `call = "__init__"` they run at some time after an instance is built. `takes` is the class that their first
    argument usually has. The backward step of the call runs the methods in `gradient`.
    """

    base: tuple[str, ...]
    runs: tuple[str, ...]
    call: str = "__call__"
    takes: str = ""
    gradient: tuple[str, ...] = ()


class Kernel(_Table, frozen=True, kw_only=True):
    """A `[[python.kernel]]` table: these decorators compile a function for the back end with this label."""

    decorator: tuple[str, ...]
    backend: str


class OperatorClass(_Table, frozen=True, kw_only=True):
    """A `[[python.operator]]` table: calling an instance of a subclass of `base` runs an operator.

    Its key is the string in the instance's `key_attribute`, or else the name of its class. The call gives an instance
    of `returns`, unless the key matches a pattern in `returns_other`.
    """

    base: tuple[str, ...]
    key_attribute: str = ""
    returns: str = ""
    returns_other: tuple[str, ...] = ()


class Namespace(_Table, frozen=True, kw_only=True):
    """A `[[python.namespace]]` table: the attributes of `owner` are operators, made by the build or at run time.

    Each `{}` in `key` takes one attribute's name, so `{}::{}` reads `owner.a.b` as `a::b`. `where` gives values that
    the operator's schema entry must list; an empty one asks for an entry without that field. `renames` gives the
    operators of attributes that are bound under another name, such as `__add__`. `wrapped` lists the attributes whose
    hand-written binding gets to the operator of its name only through generated code. `others` are the attributes
    that are no operators.
    """

    owner: tuple[str, ...]
    key: str = "{}"
    where: dict[str, str] = {}
    renames: dict[str, str] = {}
    wrapped: tuple[str, ...] = ()
    others: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if "{}" not in self.key:
            raise ValueError("'key' needs a {} for the attribute's name")


class Module(_Table, frozen=True, kw_only=True):
    """A `[[python.module]]` table: the build writes the module `name`, which imports `*` from each of `copies`."""

    name: str
    copies: tuple[str, ...]


class Listed(_Table, frozen=True, kw_only=True):
    """A `[[python.listed]]` table: the build gives an extension a callable object for each key of a dictionary.

    `module` is the extension's last name, and `table` the dictionary, at the top of the file whose path ends in `path`.
    A call may run any of the C functions in `runs`, where `{}` stands for the key. `type` is the objects' `tp_name`.
    """

    module: str
    path: str
    table: str
    runs: tuple[str, ...]
    type: str = ""

    def __post_init__(self) -> None:
        if not self.path.endswith(".py"):
            raise ValueError("'path' must be that of a Python file")


class Hint(_Table, frozen=True, kw_only=True):
    """A `[[python.hint]]` table: where no annotation says so, these usually hold an instance of `type`.

    `results` are patterns of the dotted names of native functions. `variables` are the names of parameters and locals
    of the Python functions whose dotted names match `functions`.
    """

    type: str
    results: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    functions: tuple[str, ...] = ("*",)

    def __post_init__(self) -> None:
        if not self.results and not self.variables:
            raise ValueError("a hint needs the key 'results', the key 'variables', or both")


class PythonRules(_Table, frozen=True, kw_only=True):
    """The `[python]` table.

    `identity` lists functions that stand for their first argument, such as caches and docstring setters. `types` gives
    the class of each type that a schema's operators return. `setters` names methods that, given a name and a value,
    store an attribute of their object. `wrappers` are functions from outside the tree that return what they are given,
    as far as its calls go, and that may first be called with options alone. `chained` are the methods that return
    their own object, where a schema generates its class. `forwards` gives, for a function or a class whose result
    stands for one of its arguments, the position of that argument.
    """

    convention: tuple[Convention, ...] = ()
    operator: tuple[OperatorClass, ...] = ()
    namespace: tuple[Namespace, ...] = ()
    module: tuple[Module, ...] = ()
    listed: tuple[Listed, ...] = ()
    hint: tuple[Hint, ...] = ()
    kernel: tuple[Kernel, ...] = ()
    wrappers: tuple[str, ...] = ()
    identity: tuple[str, ...] = ()
    setters: tuple[str, ...] = ()
    chained: tuple[str, ...] = ()
    types: dict[str, str] = {}
    forwards: dict[str, int] = {}
