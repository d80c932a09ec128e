"""The special methods that Python's operators and built-in functions run."""

_ARITHMETIC = {
    "+": "add", "-": "sub", "*": "mul", "@": "matmul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow",
    "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor",
}  # fmt: skip

BINARY = {sign: (f"__{name}__", f"__r{name}__") for sign, name in _ARITHMETIC.items()}
"""The method of the left operand, and the reflected one of the right."""

COMPARISONS = {
    "==": ("__eq__", "__eq__"),
    "!=": ("__ne__", "__ne__"),
    "<": ("__lt__", "__gt__"),
    ">": ("__gt__", "__lt__"),
    "<=": ("__le__", "__ge__"),
    ">=": ("__ge__", "__le__"),
}

UNARY = {"-": "__neg__", "+": "__pos__", "~": "__invert__", "not": "__bool__", "await": "__await__"}

_SAME_NAME = (
    "abs", "bool", "bytes", "complex", "divmod", "float", "format", "hash", "int", "len", "next", "pow", "repr",
    "reversed", "round", "str",
)  # fmt: skip
_CONSUMERS = ("all", "any", "enumerate", "iter", "list", "max", "min", "set", "sorted", "sum", "tuple", "zip")

FUNCTIONS = {
    **{f"builtins.{name}": f"__{name}__" for name in _SAME_NAME},
    "copy.copy": "__copy__",
    "copy.deepcopy": "__deepcopy__",
    "numpy.array": "__array__",
    "numpy.asarray": "__array__",
}
"""Functions that run a method of their first argument."""

ITERATING = frozenset(f"builtins.{name}" for name in _CONSUMERS)
"""Functions that iterate over their first argument."""

_CALLING = frozenset(
    {"functools.reduce", "functools.cmp_to_key"}
    | {f"builtins.{name}" for name in ("filter", "iter", "map", "max", "min", "sorted")}
)
_ONLY_LOOKING = ("builtins.", "copy.", "functools.", "inspect.", "logging.", "types.", "typing.", "warnings.")


def calls_back(name: str) -> bool:
    """Whether a function from outside the tree may call a function that it is given."""
    return name in _CALLING or not name.startswith(_ONLY_LOOKING)


def runs_arguments(name: str) -> bool:
    """Whether a function from outside the tree may run any code of what it is given."""
    return name in FUNCTIONS or name in ITERATING or name == "builtins.getattr" or calls_back(name)


# The built-in functions whose result holds no code, whatever they are given.
_GIVING_DATA = (
    "all any bool callable divmod float format hasattr int isinstance issubclass len print range repr round str"
)
GIVING_DATA = frozenset(f"builtins.{name}" for name in _GIVING_DATA.split())
