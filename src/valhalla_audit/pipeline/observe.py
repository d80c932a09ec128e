"""What an audit records besides its evidence, because it varies by machine: history, and the symbols of a build."""

from collections import Counter
from collections.abc import Iterator, Sequence

from valhalla_audit.locate.binary import Binary, BinarySymbol, presence
from valhalla_audit.locate.blame import blame
from valhalla_audit.model.anchors import Place
from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.result import Result
from valhalla_audit.model.text import counted
from valhalla_audit.pack.anchors import cited_places
from valhalla_audit.pack.observations import Observation
from valhalla_audit.pack.tables import write_table
from valhalla_audit.source.snapshot import Snapshot

# Blame can take seconds a file in a long history, and an audit cites thousands of files.
_BLAMED_FILES = 300
_BLAME_SECONDS = 3

_BLAME_COLUMNS = ("path", "line", "subject", "status", "commit", "author", "date", "summary")
_SYMBOL_COLUMNS = ("path", "line", "name", "library", "address", "signature", "debug_path", "debug_line")
_BINDING_COLUMNS = ("python_name", "native_symbol", "native_path", "native_line", "condition", "in_build", "library")


def observe(result: Result, snapshot: Snapshot, binaries: Sequence[Binary] = ()) -> list[Observation]:
    """Blame, given a history, and symbols, given binaries. Their rows join the evidence on path and line."""
    observations = [_history(result, snapshot)] if result.revision.commit else []
    return [*observations, _build(result, binaries)] if binaries else observations


def _history(result: Result, snapshot: Snapshot) -> Observation:
    subjects: dict[Place, str] = {}
    for subject, cited in _by_importance(result):
        for path, line in cited:
            if path in snapshot.tree:  # and so not in a mounted one
                subjects.setdefault(Place(path, line), subject)
    files = list(dict.fromkeys(place.path for place in subjects))
    chosen = set(files[:_BLAMED_FILES])
    found = blame(snapshot, (place for place in subjects if place.path in chosen), _BLAME_SECONDS, retry=False)
    rows = [
        (place.path, place.line, subjects[place], seen.status, seen.commit, seen.author, seen.date, seen.summary)
        for place, seen in sorted(found.items())
    ]
    statuses = Counter(seen.status for seen in found.values())
    summary = [f"{counted(len(rows), 'line')}: " + ", ".join(f"{n:,} {status}" for status, n in statuses.most_common())]
    if statuses["shallow"]:
        summary.append("The history is shallow: a line marked so may be older than its commit.")
    if len(rows) < len(subjects) or statuses["out of time"]:
        summary.append(
            f"An audit blames at most {_BLAMED_FILES} files for {_BLAME_SECONDS} seconds, findings first. "
            "`valhalla locate` blames any name or line."
        )
    return Observation("Blame", "\n".join(summary), {"blame.csv": write_table(_BLAME_COLUMNS, rows)})


def _by_importance(result: Result) -> Iterator[tuple[str, list[tuple[str, int]]]]:
    nodes = [node for chain in result.chains for node in chain.nodes]
    leaks = [site for site in result.lifecycle.allocations if site.verdict in ("leak", "leak-on-path")]
    yield (
        "finding",
        [(found.path, found.line) for found in result.findings if found.verdict == "violated" and found.line],
    )
    yield "requirement", sorted(cited_places(result.requirements))
    yield "leak", [(site.path, site.line) for site in leaks]
    yield "entry", [(node.path, node.line) for chain in result.chains for node in chain.nodes[:1]]
    for role in ("glue", "registry", "kernel"):
        yield role, [(node.path, node.line) for node in nodes if node.role == role]
    yield "binding", [(binding.binding_path, binding.binding_line) for binding in result.bindings]


def _build(result: Result, binaries: Sequence[Binary]) -> Observation:
    functions = sorted(set(_native_functions(result)))
    symbols: dict[str, list[BinarySymbol]] = {name: [] for _, _, name in functions}
    for binary in binaries:
        for name, found in binary.find_all(symbols).items():
            symbols[name] += found
    symbol_rows = [
        (path, line, name, symbol.library, hex(symbol.address), symbol.signature, symbol.debug_path, symbol.debug_line)
        for path, line, name in functions
        for symbol in symbols[name]
    ]
    binding_rows = []
    for bound in filter(_binds_a_function, result.bindings):
        found = symbols[bound.native_symbol]
        # A property may bind a data member, which has no symbol in any build.
        in_build = "unknown" if bound.kind == "property" and not found else presence(found, binaries)
        native = (bound.native_symbol, bound.native_path, bound.native_line)
        binding_rows.append((bound.python_name, *native, bound.condition, in_build, found[0].library if found else ""))
    verdicts = Counter(row[-2] for row in binding_rows)
    summary = [
        *(f"{binary.path.name}: {binary.describe()}" for binary in binaries),
        "Bound functions: " + ", ".join(f"{verdicts[word]:,} {word}" for word in ("present", "absent", "unknown")),
        "Symbols are matched by qualified name, so overloads share their rows.",
    ]
    files = {
        "symbols.csv": write_table(_SYMBOL_COLUMNS, symbol_rows),
        "bindings_in_build.csv": write_table(_BINDING_COLUMNS, binding_rows),
    }
    return Observation("Binary symbols", "\n".join(summary), files)


def _native_functions(result: Result) -> Iterator[tuple[str, int, str]]:
    for binding in filter(_binds_a_function, result.bindings):
        yield binding.native_path, binding.native_line, binding.native_symbol
    for requirement in result.requirements:
        if requirement.native_symbol:
            yield requirement.native_path, requirement.native_line, requirement.native_symbol
    for chain in result.chains:
        yield from ((node.path, node.line, node.name) for node in chain.nodes if node.role in ("cpp", "kernel"))


def _binds_a_function(binding: Binding) -> bool:
    """Lambdas and constructors are left out: the compiler folds them into the glue."""
    named = bool(binding.native_path) and "<lambda" not in binding.native_symbol
    return named and binding.kind in ("function", "method", "static_method", "property")
