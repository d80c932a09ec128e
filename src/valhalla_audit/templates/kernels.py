"""How device code is launched, and the element types that it is compiled for."""

from msgspec import Struct


class _Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    pass


class Launcher(_Table, frozen=True, kw_only=True):
    """A `[[launcher]]` table: C++ functions that start a kernel. Exactly one key says which kernel.

    kernel  the argument that is the kernel itself
    name    the argument that is a string with the kernel's name
    runs    the kernel is this method of the first template argument
    """

    call: tuple[str, ...]
    kernel: int | None = None
    name: int | None = None
    runs: str = ""

    def __post_init__(self) -> None:
        if (self.kernel is not None) + (self.name is not None) + bool(self.runs) != 1:
            raise ValueError("a launcher needs exactly one of the keys 'kernel', 'name' and 'runs'")
        if min(self.kernel or 0, self.name or 0) < 0:
            raise ValueError("arguments are counted from 0")


class Dtype(_Table, frozen=True, kw_only=True):
    """A `[[dtype]]` table: the last names of the C++ types and constants that stand for one element type."""

    id: str
    names: tuple[str, ...]
    floating: bool = False


class DtypeSwitch(_Table, frozen=True, kw_only=True):
    """A `[[dtype_switch]]` table: macros from outside the tree that run a lambda once for each of some types.

    The types are `dtypes`, and any that the other arguments name, themselves or through a macro of such a table. The
    lambda knows the type by the name in `binds`.
    """

    names: tuple[str, ...]
    dtypes: tuple[str, ...] = ()
    binds: str = "scalar_t"
