"""How far the public APIs reach, in the words that the summary, the README, the report and the logs share."""

from collections import Counter
from collections.abc import Sequence

from valhalla_audit.model.reach import Reach
from valhalla_audit.model.result import Result
from valhalla_audit.model.text import counted

QUICK = "made with --quick, so it does not say what each public API reaches, nor what reaches each kernel"


def api_shares(reach: Reach) -> str:
    total, statuses = len(reach.apis), Counter(row.status for row in reach.apis)
    if not total:
        return "0 public APIs found"
    parts = [
        f"{share(statuses['kernel'], total)} to a kernel" * bool(reach.kernels),
        f"{share(statuses['native'], total)} to {'other ' * bool(reach.kernels)}native code",
        f"{share(statuses['python'], total)} only Python",
        f"{share(statuses['unknown'], total)} unknown",
    ]
    return f"{counted(total, 'public API')}: {', '.join(filter(None, parts))}"


def kernel_share(reach: Reach) -> str:
    total, reached = len(reach.kernels), sum(row.apis > 0 for row in reach.kernels)
    if not total:
        return "0 kernels found"
    return f"{counted(total, 'kernel')}: {share(reached, total)} reached from a public API"


def without_chain(result: Result) -> str:
    """Empty when there are none. A quick audit stops counting early."""
    bound = "at least " * (result.reach is None)
    more = counted(result.untraced, "more public API reaches", "more public APIs reach")
    return f"{bound}{more} native code" * bool(result.untraced)


def some_of(names: Sequence[str], total: int) -> str:
    """`a, b and 3 more`."""
    return ", ".join(names) + f" and {total - len(names):,} more" * (total > len(names))


def share(count: int, total: int) -> str:
    """Rounding never makes a few into none, or most into all."""
    percent = round(100 * count / total)
    shown = "<1" if count and not percent else ">99" if count < total and percent == 100 else percent
    return f"{count:,} ({shown}%)"
