"""`#if` conditions. A condition is text in the preprocessor's own syntax; the empty text is always true."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import accumulate

from msgspec import Struct

NEVER = "0"
MAX_TOKENS = 400  # a longer condition is kept as one opaque test
MAX_TESTS = 14  # a condition on more tests than this is taken to be satisfiable

_TOKEN = re.compile(r"\w+|&&|\|\||[<>=!]=|<<|>>|\S")
_INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,16}|0[bB][01]{1,64}|0[0-7]{0,22}|[1-9][0-9]{0,19})[uUlLzZ]*", re.ASCII)
_LEVELS = ("||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_PRECEDENCE = {op: level for level, ops in enumerate(_LEVELS) for op in ops.split()}
_LOGICAL = frozenset(["!", "&&", "||", "==", "!=", "<", ">", "<=", ">="])  # these give 0 or 1
_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_, "^": operator.xor, "&": operator.and_, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge, "<<": operator.lshift,
    ">>": operator.rshift, "+": operator.add, "-": operator.sub, "*": operator.mul,
    "/": lambda a, b: int(a / b), "%": lambda a, b: a - b * int(a / b),
    "&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b),
}  # fmt: skip


def integer(text: str) -> int | None:
    """The value of a C integer literal, in any base and with any suffix."""
    match = _INTEGER.fullmatch(text.replace("'", ""))
    if not match:
        return None
    return int(match[1], 8 if match[1].isdigit() and match[1][0] == "0" else 0)


def calculate(op: str, left: int, right: int) -> int | None:
    """Apply one of C's binary operators to integers; None where C gives no value."""
    if op not in _OPERATIONS or (op in "/%" and right == 0) or (op in ("<<", ">>") and not 0 <= right < 64):
        return None
    value = int(_OPERATIONS[op](left, right))
    return value if value.bit_length() <= 64 else None


class _Term(Struct, frozen=True, cache_hash=True):
    op: str  # an operator, or "number", "name", "defined" or "opaque"
    text: str = ""
    operands: tuple["_Term", ...] = ()

    def __str__(self) -> str:
        if len(self.operands) == 2:
            left, right = self.operands
            level = _PRECEDENCE[self.op]
            return f"{left.within(level)} {self.op} {right.within(level + (self.op not in ('&&', '||')))}"
        if self.operands:
            operand = self.operands[0].within(len(_LEVELS))
            return self.op + " " * (self.op in "+-" and operand[:1] == self.op) + operand
        return f"defined({self.text})" if self.op == "defined" else self.text

    def within(self, level: int) -> str:
        return f"({self})" if len(self.operands) == 2 and _PRECEDENCE[self.op] < level else str(self)

    def is_unsigned(self) -> bool:
        if self.op == "number":
            return "u" in self.text.lower()
        operands = self.operands[:1] if self.op in ("<<", ">>") else self.operands
        return self.op not in _LOGICAL and any(operand.is_unsigned() for operand in operands)

    def negated(self) -> "_Term":
        return self.operands[0] if self.op == "!" else _Term("!", "", (self,))

    def conjuncts(self) -> Iterator["_Term"]:
        if self.op == "&&":
            for operand in self.operands:
                yield from operand.conjuncts()
        else:
            yield self

    def tests(self) -> Iterator["_Term"]:
        if self.op in ("&&", "||", "!"):
            for operand in self.operands:
                yield from operand.tests()
        else:
            yield self


def _expression(tokens: list[str], level: int = 0) -> _Term:
    left = _operand(tokens)
    while tokens and _PRECEDENCE.get(tokens[-1], -1) >= level:
        op = tokens.pop()
        left = _Term(op, "", (left, _expression(tokens, _PRECEDENCE[op] + 1)))
    return left


def _operand(tokens: list[str]) -> _Term:
    token = tokens.pop()
    if token in ("!", "-", "+", "~"):
        return _Term(token, "", (_operand(tokens),))
    if token == "(":
        inner = _expression(tokens)
        if tokens.pop() != ")":
            raise ValueError
        return inner
    if token == "defined":
        name = _operand(tokens)
        if name.op != "name":
            raise ValueError
        return _Term("defined", name.text)
    if token in ("true", "false") or integer(token) is not None:
        return _Term("number", {"true": "1", "false": "0"}.get(token, token))
    if not token.isidentifier():
        raise ValueError
    if not tokens or tokens[-1] != "(":
        return _Term("name", token)
    token += tokens.pop()
    while token.count("(") > token.count(")"):
        token += tokens.pop()
    return _Term("opaque", token)


@lru_cache(maxsize=8192)
def _parse(text: str) -> _Term:
    tokens = _TOKEN.findall(text)[::-1]
    try:
        if len(tokens) <= MAX_TOKENS:
            term = _expression(tokens)
            if not tokens:
                return term
    except (IndexError, ValueError):
        pass
    text = " ".join(text.split())
    depths = accumulate((each == "(") - (each == ")") for each in text[:-1])
    return _Term("opaque", text if text[:1] == "(" and text[-1:] == ")" and all(depths) else f"({text})")


def normalise(text: str) -> str:
    """One spelling for each condition."""
    return str(_parse(text))


def negate(condition: str) -> str:
    return str(_parse(condition).negated()) if condition else NEVER


@lru_cache(maxsize=8192)
def conjoin(*conditions: str) -> str:
    """The condition that all of these hold, each part said once."""
    given = [condition for condition in conditions if condition]
    if len(given) < 2:
        return "".join(given)
    parts = dict.fromkeys(part for condition in given for part in _parse(condition).conjuncts())
    return " && ".join(part.within(len(parts) > 1) for part in parts)


def disjoin(*conditions: str) -> str:
    """The condition that at least one of these holds."""
    either = " || ".join(dict.fromkeys(conditions))
    return either if all(conditions) and satisfiable(negate(either)) else ""


class Configuration:
    """What `-D` and `-U` settle. Every other macro may have any value."""

    def __init__(self, defines: Iterable[str] = (), undefines: Iterable[str] = ()) -> None:
        self._macros: dict[str, str | None] = {}
        for define in defines:
            name, equals, value = define.partition("=")
            self._macros[name] = value if equals else "1"
        self._macros.update(dict.fromkeys(undefines))
        self._allowed = {"": True}

    def allows(self, condition: str) -> bool:
        """Whether some build of this configuration compiles the code under `condition`."""
        if condition not in self._allowed:
            term = _parse(condition)
            tests = [test for test in dict.fromkeys(term.tests()) if self._value(test, {}) is None]
            known = self._value(term, {})
            self._allowed[condition] = bool(known) if known is not None else self._search(term, tests, {})
        return self._allowed[condition]

    def _search(self, term: _Term, tests: list[_Term], assumed: Mapping[_Term, int]) -> bool:
        value = self._value(term, assumed)
        if value is not None or not 0 < len(tests) <= MAX_TESTS:
            return value != 0 and _consistent(assumed)
        return any(self._search(term, tests[1:], {**assumed, tests[0]: truth}) for truth in (1, 0))

    def _value(self, term: _Term, assumed: Mapping[_Term, int]) -> int | None:
        if term in assumed:
            return assumed[term]
        if term.op == "number":
            return integer(term.text)
        if not term.operands:
            if term.op == "opaque" or term.text not in self._macros:
                return None
            text = self._macros[term.text]
            if term.op == "defined" or text is None:
                return int(text is not None)
            size = integer(text.removeprefix("-"))
            return -size if size and text[0] == "-" else size
        values = [self._value(operand, assumed if term.op in ("&&", "||", "!") else {}) for operand in term.operands]
        known = [value for value in values if value is not None]
        if term.op == "&&" and not all(known):
            return 0
        if term.op == "||" and any(known):
            return 1
        if len(known) < len(values):
            return None
        if len(known) == 1:
            return {"!": int(not known[0]), "-": -known[0], "+": known[0], "~": ~known[0]}[term.op]
        if min(known) < 0 and any(operand.is_unsigned() for operand in term.operands):
            return None  # it wraps round, at a width that the compiler chooses
        return calculate(term.op, *known)


def _consistent(assumed: Mapping[_Term, int]) -> bool:
    """Whether each macro that is compared with constants has a value that gives every assumed answer."""
    by_macro: dict[str, list[tuple[_Term, int]]] = {}
    for test, truth in assumed.items():
        names = [operand.text for operand in test.operands or (test,) if operand.op in ("name", "defined")]
        if len(names) == 1 and all(operand.op in ("name", "number") for operand in test.operands):
            by_macro.setdefault(names[0], []).append((test, truth))
    for name, tests in by_macro.items():
        if len(tests) < 2 or any(test.operands and test.op not in _LOGICAL for test, _ in tests):
            continue
        bounds = {0} | {integer(o.text) or 0 for test, _ in tests for o in test.operands if o.op == "number"}
        trials = [Configuration(undefines=[name])]
        trials += [Configuration([f"{name}={bound + step}"]) for bound in bounds for step in (-1, 0, 1)]
        answers = ([(trial._value(test, {}), truth) for test, truth in tests] for trial in trials)
        if not any(all(value is None or bool(value) == truth for value, truth in each) for each in answers):
            return False
    return True


satisfiable = Configuration().allows
