"""Whether the argument of an exponential can be large, and what its infinity would then do."""

from msgspec import Struct

from valhalla_audit.flow.values.graph import UNCHANGING, DataNode

MAX_DEPTH = 24

_ABSORBING = frozenset({"reciprocal", "inverse-root", "saturate"})
_REPLACING = frozenset({"select", "minimum", "compare"})


class Fate(Struct, frozen=True):
    """What an overflow to infinity leads to, at the value `at`. `harm` is empty when it is merely passed on.

    Without `in_any_format`, the harm needs a format as narrow as float16.
    """

    at: DataNode
    harm: str = ""
    in_any_format: bool = False


def unbounded_input(exponential: DataNode) -> DataNode | None:
    """The input that reaches an exponential with nothing to bound it; None when there is none, or it is not known."""
    return _growing(exponential.operands[0], True, MAX_DEPTH) if exponential.operands else None


def _growing(value: DataNode, upwards: bool, depth: int) -> DataNode | None:
    """An input that can push a value up, or down, without limit, and that no test looks at."""
    if depth == 0 or value.number is not None or any(user.operation == "compare" for user in value.users):
        return None
    varying = [each for each in value.operands if each.number is None]
    numbers = [each.number for each in value.operands if each.number is not None]
    match value.operation:
        case "input" | "load":
            return None if _is_tested(value) else value
        case "copy" | "cast" | "carried" | "merge":
            found = [_growing(each, upwards, depth - 1 if len(varying) == 1 else depth // 2) for each in varying]
            return found[0] if found and all(found) else None
        case _ if len(varying) != 1:
            return None
        case "negate":
            return _growing(varying[0], not upwards, depth - 1)
        case "absolute" if upwards:
            return _growing(varying[0], True, depth - 1) or _growing(varying[0], False, depth - 1)
        case "multiply" if numbers and numbers[0]:
            return _growing(varying[0], upwards == (numbers[0] > 0), depth - 1)
        case "add":
            return _growing(varying[0], upwards, depth - 1)
    return None


def _is_tested(value: DataNode) -> bool:
    near = [value]
    for each in near:
        if any(user.operation == "compare" for user in each.users):
            return True
        near += [user for user in each.users if user.operation in (*UNCHANGING, "absolute") and user not in near]
    return False


def fate(exponential: DataNode) -> Fate | None:
    """Follow an infinite result forwards. None when it is replaced, or ends as a divisor and so as zero."""
    infinite, seen = [exponential], {exponential}
    for value in infinite:
        for user in value.users:
            if user.operation in _REPLACING:
                return None
            if user not in seen and not _absorbs(user, seen):
                infinite.append(user)
                seen.add(user)
    harms = [harm for value in infinite[1:] if (harm := _harm(value, seen))]
    escapes = any(not value.users or value.operation in ("call", "other") for value in infinite)
    return max(harms, key=lambda harm: harm.in_any_format) if harms else Fate(exponential) if escapes else None


def _absorbs(user: DataNode, infinite: set[DataNode]) -> bool:
    if user.operation == "divide":
        return user.operands[0] not in infinite and not any(each in infinite for each in user.operands[0].sources())
    return user.operation in _ABSORBING


def _harm(value: DataNode, infinite: set[DataNode]) -> Fate | None:
    is_direct = not any(
        each.operation in ("call", "other") for each in value.sources(infinite.__contains__) if each in infinite
    )
    numbers = [each.number for each in value.operands if each.number is not None]
    match value.operation:
        case _ if not is_direct:
            return None
        case "log" if not value.users or any(user in infinite for user in value.users):
            return Fate(value, "its logarithm is then infinite, though the true result is small", True)
        case "divide" if len(value.operands) == 2 and infinite.issuperset(value.operands):
            return Fate(value, "infinity is then divided by infinity", True)
        case "multiply" if numbers and abs(numbers[0]) < 1:
            return Fate(value, "the result is then scaled down, and would have fitted")
        case "divide" if numbers and abs(numbers[0]) > 1:
            return Fate(value, "the result is then scaled down, and would have fitted")
    return None
