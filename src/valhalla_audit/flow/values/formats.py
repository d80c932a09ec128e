"""What each number format can hold."""

import re
from functools import cache

HALVES = ("float16", "bfloat16")
BITS = {"float16": 16, "bfloat16": 16, "float32": 32, "float64": 64}
LEAST = {"float16": 2.0**-24, "bfloat16": 2.0**-133, "float32": 2.0**-149}
EXP_OVERFLOWS_ABOVE = {"float16": 11.09, "bfloat16": 88.72, "float32": 88.72, "float64": 709.78}

_SIZED = re.compile(r"u?int(8|16|32|64)(?:_t)?")
_INTEGER_BITS = {"char": 8, "short": 16, "long": 64, "size_t": 64, "ssize_t": 64, "ptrdiff_t": 64, "uintptr_t": 64,
                 "int": 32, "unsigned": 32, "signed": 32}  # fmt: skip


@cache
def built_in_format(name: str) -> str:
    """The format of a built-in C++ type on a 64-bit machine. An integer's is `int` and its bits, signed or not."""
    if sized := _SIZED.fullmatch(name):
        return f"int{sized[1]}"
    words = name.split()
    if "float" in words or "double" in words:
        return "float32" if "float" in words else "float64"
    return next((f"int{size}" for word, size in _INTEGER_BITS.items() if word in words), "")


def is_integer(format: str) -> bool:
    return format.startswith("int")


def bits(format: str) -> int:
    """The width of a format; 0 when it is not known."""
    return int(format[3:]) if format[3:].isdecimal() else BITS.get(format, 0)


def rounds_to_zero(number: float, format: str) -> bool:
    return 0 < abs(number) <= LEAST.get(format, 0) / 2


def common_format(formats: list[str]) -> str:
    """The format of arithmetic on operands of these."""
    if not formats or not all(formats):
        return ""
    return max(formats, key=lambda format: (not is_integer(format), bits(format)))
