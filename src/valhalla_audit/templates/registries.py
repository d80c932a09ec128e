"""How a framework joins an operator's name to its kernels: registries, and the calls that enter them."""

from typing import Literal

from msgspec import Struct

from valhalla_audit.model.chain import StopReason
from valhalla_audit.model.operators import Purpose

OPERATORS = "operator"
ANY_BACKEND = "any"


class _Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Matcher(_Table, frozen=True, kw_only=True):
    """`valhalla template check` runs the matcher on `example`, and expects what `finds` says."""

    example: str = ""
    finds: tuple[str, ...] = ()


class Backend(_Table, frozen=True, kw_only=True):
    """A `[[backend]]` table: what registrations call a back end, and where its code lives.

    `variants` are labels of special cases, such as sparse tensors; a trace follows them last.
    """

    id: str
    labels: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class Registry(Matcher, frozen=True, kw_only=True):
    """A `[[registry]]` table. One of these keys says what a registration looks like.

    macro     a use of one of these macros; with `call`, each call of those methods in its block or chained to it
    object    an object of such a class, built outside functions; it and its `call` methods take a key and a function
    python    a call of one of these at the top of a module, or as a decorator
    library   a call of one of these functions from outside the tree, under any alias and through helpers. `A().f` is a
              method of what `A` returns, and takes the first argument of `A` as its own. `parameters` names the
              arguments. With `methods`, the call returns the operator, as an object with methods of such names
    function  a function of such a name. Its key is its own name, or each constant that `mentions` matches in its body
    """

    id: str
    purpose: Purpose = "kernel"
    keys: str = OPERATORS
    paths: tuple[str, ...] = ()

    macro: tuple[str, ...] = ()
    object: tuple[str, ...] = ()
    call: tuple[str, ...] = ()
    python: tuple[str, ...] = ()
    library: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    function: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    makes: tuple[str, ...] = ()  # for passes: calls that put the operator in their first argument into the graph
    kernels_only: bool = False

    key: int = 0
    key_is: Literal["word", "value"] = "word"
    namespace_argument: int | None = None
    target: int | Literal["body", "chained", "last"] | None = None
    runs: tuple[str, ...] = ()
    backend: str = ""
    backend_argument: int | None = None
    backend_in_call: bool = False  # a `call` may name the back end itself, between its key and its function

    repeats: bool = False  # one file may register a key several times, say once for each element type
    fallback: bool = False  # counts only for keys that no other registry of this purpose holds
    called_by_key: bool = False  # the key is also the name of an object that code calls

    def __post_init__(self) -> None:
        if sum(map(bool, (self.macro, self.object, self.python, self.library, self.function))) != 1:
            keys = "'macro', 'object', 'python', 'library' and 'function'"
            raise ValueError(f"a registry needs exactly one of the keys {keys}")
        numbers = (self.key, self.target, self.backend_argument, self.namespace_argument)
        if any(isinstance(number, int) and number < 0 for number in numbers):
            raise ValueError("arguments are counted from 0")


class KeyConstant(_Table, frozen=True, kw_only=True):
    """A `[[key_constant]]` table: a macro that defines the constant in argument `name` from argument `value`."""

    macro: str
    name: int
    value: int


class Dispatch(Matcher, frozen=True, kw_only=True):
    """A `[[dispatch]]` table: a function or macro that runs the operator named in argument `key`."""

    call: tuple[str, ...]
    key: int = 0
    key_is: Literal["word", "value"] = "word"
    registries: tuple[str, ...] = ()  # all of them, when empty


class Boundary(Matcher, frozen=True, kw_only=True):
    """A `[[stop]]` table: functions that a trace does not enter, and why.

    `continues_in` names a function that prepared the work, with `{caller}` for the name of the one that makes the call.
    """

    call: tuple[str, ...]
    reason: StopReason = "dynamic"
    detail: str
    continues_in: str = ""


class Handover(Matcher, frozen=True, kw_only=True):
    """A `[[handover]]` table: the framework later calls `runs` on any object that is built from a subclass of `base`.

    With `call`, it does so when that static method is called on the subclass. The backward step runs `gradient`.
    """

    base: str
    runs: tuple[str, ...]
    call: str = ""
    gradient: tuple[str, ...] = ()
    kernel: bool = False  # those methods do the computing
