"""From a symbol as nm, gdb or valgrind print it to the name that its definition has in source."""

import re
from functools import lru_cache

_NOISE = re.compile(r"\[abi:\w+\]|\(anonymous namespace\)::| \[clone [^\]]*\]|(?<=\w)\.[\w.]+$|@.*$|(?<=decltype) ")
_STANDS_FOR = re.compile(r"(?:non-virtual|virtual|covariant return) thunk to ")
_TOKEN = re.compile(
    r"""\boperator(?:\s*(?:\(\)|\[\]|->\*?|<=>|<<=?|>>=?|&&|\|\||\+\+|--|[-+*/%^&|~!=<>,]=?)|\ [^(]+)
      | -> | [<>(){}\ ] | (?:(?!\boperator\b|->)[^<>(){}\ ])+""",
    re.VERBOSE,
)
LAMBDA = "<lambda>"


@lru_cache(maxsize=1 << 16)
def plain_name(symbol: str) -> str:
    """The qualified name, with no return type, template arguments or parameters.

    A lambda is `<lambda>` within the function that holds it.
    """
    name = ""
    depth = 0
    after_parameters = False
    for token in _TOKEN.findall(_NOISE.sub("", _STANDS_FOR.sub("", symbol))):
        if token in "<({":
            if token == "{" and depth == 0:
                return name + LAMBDA
            after_parameters = after_parameters or (token == "(" and depth == 0 and name != "decltype")
            depth += 1
        elif token in ">)}":
            depth = max(depth - 1, 0)
        elif depth:
            continue
        elif token == " ":
            if not after_parameters and "operator" not in name.rpartition("::")[2]:
                name = ""  # that was the return type
        elif not after_parameters:
            name += token
        elif "::" in token:  # something local to the function
            name += token[token.index("::") :]
            after_parameters = False
    return name


def own_parameters(symbol: str) -> tuple[str, str, str]:
    """Split a symbol into what precedes its parameters, those in parentheses, and what follows. A C name has none."""
    symbol = _NOISE.sub("", symbol)
    end, depth = symbol.rfind(")") + 1, 0
    for start in reversed(range(end)):
        depth += (symbol[start] == ")") - (symbol[start] == "(")
        if not depth:
            return symbol[:start], symbol[start:end], symbol[end:]
    return symbol, "", ""


def comparable(name: str) -> str:
    """A name from source, spelt as `plain_name` would spell its symbol."""
    return plain_name(name.partition("<lambda")[0]) + (LAMBDA if "<lambda" in name else "")
