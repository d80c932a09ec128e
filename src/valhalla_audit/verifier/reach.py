"""The rows of `api_reach.csv` and `kernel_reach.csv` say what following the pack's own paths shows, and no more."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import get_args

from valhalla_audit.model.chain import Node
from valhalla_audit.model.errors import CannotCheckError
from valhalla_audit.model.reach import ApiReach, KernelReach, Paths, Status
from valhalla_audit.model.text import counted, shortened
from valhalla_audit.pack.layout import API_REACH, KERNEL_REACH, PATH_STARTS
from valhalla_audit.pack.tables import as_item, read_list
from valhalla_audit.verifier.outcome import Problem
from valhalla_audit.verifier.received import FIRST_ROW, Received
from valhalla_audit.witness.paths import FirstNames, Followed

# Following keeps a set for each context, so a small pack could otherwise ask for any amount of memory.
MAX_BITS = 1 << 35
_WIDTH = 100

_Row = dict[str, str]


def unsupported_rows(pack: Received, paths: Paths) -> Iterator[Problem]:
    ends = sum(node.role in ("glue", "registry", "kernel") for node in paths.nodes)
    if len(paths.contexts) * (ends + len(paths.starts)) > MAX_BITS:
        raise CannotCheckError(
            f"following the pack's paths could take more than {MAX_BITS >> 33} GiB",
            "ask the sender for a pack of part of the tree, or one made with --quick",
        )
    followed = Followed(paths, list(paths.starts.values()))
    yield from _api_problems(pack.table(API_REACH, *ApiReach.__struct_fields__), paths, followed)
    yield from _kernel_problems(pack.table(KERNEL_REACH, *KernelReach.__struct_fields__), paths, followed)


def _api_problems(rows: list[_Row], paths: Paths, followed: Followed) -> Iterator[Problem]:
    seen = set()
    for number, row in enumerate(rows, start=FIRST_ROW):
        name = row["python_name"]
        objections = ["is listed twice"] if name in seen else _api_objections(row, paths, followed)
        yield from (Problem(API_REACH, f"{name} {objection}", number) for objection in objections)
        seen.add(name)
    for line, name in enumerate(paths.starts, start=1):
        if name not in seen:
            yield Problem(PATH_STARTS, f"{name} has no row in api_reach.csv", line)


def _api_objections(row: _Row, paths: Paths, followed: Followed) -> Iterator[str]:
    start, status = paths.starts.get(row["python_name"]), row["status"]
    if status not in get_args(Status):
        yield f"has the status `{shortened(status, _WIDTH)}`, which does not exist"
    if not (row["path"] and row["line"]):
        yield "cites no place"
    if start is None:
        if status in ("kernel", "native") or row["operators"] or row["bindings"] or row["kernels"] != "0":
            yield "is said to reach native code, but no path starts at it"
        return
    node = paths.nodes[paths.contexts[start].node]
    if (node.path, str(node.line)) != (row["path"], row["line"]):
        yield f"stands at {row['path']}:{row['line']}, but its paths start at {node.path}:{node.line}"
    kernels = followed.kernels[start]
    shown = "kernel" if kernels else "native" if followed.is_native[start] else ""
    if shown != (status if status in ("kernel", "native") else ""):
        met = {"kernel": "a kernel", "native": "native code and no kernel", "": "only Python"}[shown]
        yield f"has the status `{shortened(status, _WIDTH)}`, but its paths meet {met}"
    if row["kernels"] != str(kernels):
        yield f"counts {shortened(row['kernels'], _WIDTH)} under kernels, but its paths meet {kernels}"
    yield from _list_objections(row["operators"], "operator", followed.operators, start)
    yield from _list_objections(row["bindings"], "binding", followed.bindings, start)


def _list_objections(cell: str, noun: str, names: FirstNames, start: int) -> Iterator[str]:
    listed, left_out = read_list(cell)
    met = [as_item(name) for name in islice(names.under(start), len(listed) + (not left_out))]
    if missing := set(met).difference(listed):
        yield f"does not list the {noun} {min(missing)}, which its paths meet"
    elif invented := set(listed).difference(met):
        yield f"lists the {noun} {min(invented)}, which its paths do not meet first"
    elif listed != met:
        yield f"lists its {noun}s out of order, or one of them twice"
    elif (total := len(listed) + left_out) != names.count(start):
        yield f"has a cut list of {counted(total, noun)}, but its paths meet {names.count(start):,}"


def _kernel_problems(rows: list[_Row], paths: Paths, followed: Followed) -> Iterator[Problem]:
    positions = {name: position for position, name in enumerate(paths.starts)}
    # One line may define a kernel for several configurations, so each row claims one node of its kind.
    unclaimed: dict[tuple[str, ...], list[Node]] = defaultdict(list)
    counts: dict[tuple[str, ...], int] = {}
    for node, apis in followed.apis.items():
        kernel: tuple[str, ...] = (node.name, node.path, str(node.line), node.backend)
        counts[kernel] = apis.bit_count()
        unclaimed[*kernel, str(counts[kernel])].append(node)
    miscounted = set()
    for number, row in enumerate(rows, start=FIRST_ROW):
        kernel, nearest = (row["kernel"], row["path"], row["line"], row["backend"]), row["nearest_api"]
        objection = ""
        if nodes := unclaimed.get((*kernel, row["apis"])):
            apis = followed.apis[nodes.pop()]
            if nearest not in positions or not apis >> positions[nearest] & 1:
                objection = f"has the nearest API `{shortened(nearest, _WIDTH)}`, whose paths do not meet it"
        elif row["apis"] != "0":
            miscounted.add(kernel)
            met = counts.get(kernel, 0)
            objection = f"counts {shortened(row['apis'], _WIDTH)} under apis, but the paths of {met} meet it"
            objection = "is listed twice" if row["apis"] == str(met) else objection
        elif nearest or not row["reason"]:
            objection = "is reached by no API, so it needs a reason and no nearest API"
        if objection:
            yield Problem(KERNEL_REACH, f"{row['kernel']} {objection}", number)
    for key, nodes in unclaimed.items():
        if nodes and key[:-1] not in miscounted:
            kernel_at, apis_met = f"{nodes[0].name} at {nodes[0].path}:{nodes[0].line}", counted(int(key[-1]), "API")
            yield Problem(KERNEL_REACH, f"no row says that the paths of {apis_met} meet {kernel_at}")
