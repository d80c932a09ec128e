"""The hazards among one function's values, in either language."""

import re
from collections.abc import Iterator

from msgspec import Struct

from valhalla_audit.checks.numerics import exponentials
from valhalla_audit.flow.values.formats import BITS, EXP_OVERFLOWS_ABOVE, HALVES, LEAST, rounds_to_zero
from valhalla_audit.flow.values.graph import UNCHANGING, DataNode
from valhalla_audit.model.findings import Certainty
from valhalla_audit.model.patterns import GLOB, Patterns
from valhalla_audit.templates.flow import Hazard
from valhalla_audit.templates.numerics import Numerics

LARGEST_EPSILON = 1e-3

_EPSILONS = ("eps*", "*_eps*", "keps*")
_RANDOM = re.compile(r"(?<!ope)rand|philox", re.IGNORECASE)
_GUARDING = frozenset({"add", "subtract", "maximum", "compare", "select"})
_ELEMENTWISE = UNCHANGING | {"add", "subtract", "multiply", "divide", "negate", "absolute", "power", "exp", "root"}


class Suspect(Struct, frozen=True):
    """A hazard at a value. `witness` holds other values of the function, each with what happens there."""

    hazard: Hazard
    value: DataNode
    message: str
    confidence: Certainty = "high"
    witness: tuple[tuple[DataNode, str], ...] = ()


def suspects(values: list[DataNode], settings: Numerics, subject: str) -> Iterator[Suspect]:
    """The hazards among a function's values. `subject` is the name of its class, or else its own."""
    for value in values:
        yield from _half_accumulation(value)
        if value.operation == "exp":
            yield from _unbounded_exp(value, subject)
        elif value.operation == "cast":
            yield from _truncating_cast(value, settings)
        elif value.operation == "add":
            yield from _epsilon_outside_root(value, settings)
        if value.dropped_axis:
            yield from _dropped_axis(value)
        yield from _epsilon_underflow(value)


def is_narrowing(value: DataNode) -> bool:
    """Whether this converts a number that varies to a 16-bit format, from a wider one or one that is not known."""
    if value.operation != "cast" or value.format not in HALVES or value.number is not None:
        return False
    source = value.operands[0].format if value.operands else ""
    return source in BITS and source != value.format if source else True


def _half_accumulation(value: DataNode) -> Iterator[Suspect]:
    if value.format in HALVES and (value.accumulates or value.operation in ("sum", "atomic-add")):
        what = f"the loop adds up '{value.variable}'" if value.accumulates else f"{value.name} adds up"
        stalls = 2048 if value.format == "float16" else 256
        yield Suspect(
            "half-accumulation",
            value,
            f"{what} in {value.format}, where a sum stops growing at about {stalls:,} times its terms",
        )


def _epsilon_underflow(value: DataNode) -> Iterator[Suspect]:
    if value.format not in LEAST or value.operation not in (*_GUARDING, "cast", "copy"):
        return
    # A number is reported where it is first converted, whether by a cast or by meeting an array of that format.
    for operand in value.operands:
        if operand.number and operand.format != value.format and rounds_to_zero(operand.number, value.format):
            uses = [value] if value.operation in _GUARDING else _uses(value)
            guard = next((use for use in uses if use.operation in _GUARDING), None)
            if not guard and not any(_is_called(each, _EPSILONS) for each in (value, operand)):
                continue  # such as the last coefficients of a series
            name = operand.origins()[0].name
            what = f"{name} is {operand.number:g}, which" if name.isidentifier() else f"{operand.number:g}"
            message = (
                f"{what} rounds to zero in {value.format}, whose least positive number is {LEAST[value.format]:.1e}"
            )
            witness = ((guard, "it is meant to have an effect here"),) if guard and guard.line != value.line else ()
            yield Suspect("epsilon-underflow", value, message, "high" if guard else "medium", witness)


def _epsilon_outside_root(value: DataNode, settings: Numerics) -> Iterator[Suspect]:
    """Optimisers define their step with the epsilon outside, so only the root of a variance or a norm counts."""
    for root, epsilon in (value.operands, value.operands[::-1]) if len(value.operands) == 2 else ():
        roots = root.origins()
        if len(roots) != 1 or not _is_root(roots[0]) or not _is_epsilon(epsilon):
            continue
        divisions = [use for use in _uses(value) if use.operation in ("divide", "reciprocal")]
        divisions = [use for use in divisions if value in use.operands[-1].sources(lambda v: v.operation in UNCHANGING)]
        inside = roots[0].operands[0]
        is_variance = any(
            each.operation in ("sum", "reduce") or _is_called(each, settings.variances)
            for each in inside.sources(lambda each: each.operation in UNCHANGING or each.operation == "divide")
        )
        if divisions and is_variance:
            message = "the epsilon is added after the root, whose slope is then still infinite at zero"
            witness = ((roots[0], "the root is taken"), (divisions[0], "the sum is divided by"))
            yield Suspect("epsilon-outside-root", value, message, "medium", witness)


def _is_root(value: DataNode) -> bool:
    is_half_power = value.operation == "power" and value.operands[-1].number == 0.5
    return bool(value.operands) and (value.operation == "root" or is_half_power)


def _is_epsilon(value: DataNode) -> bool:
    if value.number is not None:
        return 0 < value.number <= LARGEST_EPSILON
    return any(_is_called(each, _EPSILONS) for each in (value, *value.origins()))


def _is_called(value: DataNode, patterns: tuple[str, ...]) -> bool:
    name = value.variable.rpartition(".")[2].lower().strip("_")
    return name in Patterns(patterns, GLOB)


def _unbounded_exp(value: DataNode, subject: str) -> Iterator[Suspect]:
    source = exponentials.unbounded_input(value)
    fate = exponentials.fate(value) if source else None
    if source is None or fate is None:
        return
    limit = EXP_OVERFLOWS_ABOVE.get(value.format)
    overflows = f"overflows {value.format} above {limit}" if limit else "overflows for large inputs"
    message = f"nothing bounds the argument of {value.name}, which {overflows}"
    witness = ((source, "the argument comes from here"),)
    is_float16 = value.format == "float16"
    if fate.harm and (is_float16 or fate.in_any_format):
        # A caller may have bounded a number that it passes, or that it has left in a field.
        confidence: Certainty = "high" if is_float16 and source.operation == "load" else "medium"
        yield Suspect("unbounded-exp", value, f"{message}; {fate.harm}", confidence, (*witness, (fate.at, fate.harm)))
    elif is_float16 and value.name.lower().strip("h2f_") not in subject.lower():
        yield Suspect("unbounded-exp", value, message, "medium", witness)


def _truncating_cast(value: DataNode, settings: Numerics) -> Iterator[Suspect]:
    if value.rounding not in settings.truncating or not is_narrowing(value) or not value.operands:
        return
    source = value.operands[0]
    behind = list(source.sources(lambda each: each.operation in UNCHANGING and each.format == source.format))
    ends = [each for each in behind if each.operation not in UNCHANGING or each.format != source.format]
    if any(map(_is_dithered, ends)):
        return
    # Whole numbers, and those just widened from the same format, lose nothing.
    if source.format and not all(each.operation == "round" or each.format not in (source.format, "") for each in ends):
        message = f"{source.format} is cut to {value.format} by {value.rounding}, so its errors all lean one way"
        # Directed rounding on the way to an integer, or to a test for zero, is meant.
        if not any(use.operation != "call" and use.operation != "other" for use in _uses(value)) and not any(
            user.operation == "cast" for user in value.users
        ):
            yield Suspect("truncating-cast", value, message)


def _is_dithered(value: DataNode) -> bool:
    """Stochastic rounding adds a random amount, to the number or to its bits, and then cuts on purpose."""
    sums = value.sources(lambda each: each.operation in UNCHANGING or each.operation in ("call", "other"))
    return any(
        each.operation == "call" and _RANDOM.search(each.name)
        for total in sums
        if total.operation == "add"
        for each in total.sources(lambda each: each.operation != "compare")
    )


def _dropped_axis(reduction: DataNode) -> Iterator[Suspect]:
    """Broadcasting lines shapes up from the right, so only the first axis can be dropped safely."""
    array = reduction.operands[0]
    shaped = {each for each in array.sources(lambda each: each.operation in _ELEMENTWISE) if each.number is None}
    fewer = [reduction]
    for value in fewer:
        for user in value.users:
            others = [each for each in user.operands if each not in fewer and each.number is None]
            if user.operation not in _ELEMENTWISE or user.operation == "merge" or user in fewer:
                continue
            if not others or all(map(_is_epsilon, others)):
                fewer.append(user)
            elif _has_shape_of(others[0], array, shaped):
                axis = reduction.dropped_axis or 0
                message = (
                    f"{reduction.name} drops axis {axis}, and its result then meets the array that it came from: "
                    "broadcasting lines it up with the wrong axes"
                )
                witness = ((user, "the result is broadcast"),)
                yield Suspect("dropped-axis", reduction, message, "high" if axis > 0 else "medium", witness)
                return


def _has_shape_of(other: DataNode, array: DataNode, shaped: set[DataNode]) -> bool:
    """Whether one is made from the other element by element, or both from one array alone."""
    mine = {each for each in other.sources(lambda each: each.operation in _ELEMENTWISE) if each.number is None}
    leaves = [{each for each in group if each.operation not in _ELEMENTWISE} for group in (mine, shaped)]
    return array in mine or leaves[0] == leaves[1]


def _uses(value: DataNode) -> list[DataNode]:
    """What is made from a value, or from a copy of it."""
    copies, uses = [value], []
    for copy in copies:
        copies += [user for user in copy.users if user.operation in UNCHANGING and user not in copies]
        uses += [user for user in copy.users if user.operation not in UNCHANGING]
    return uses
