"""How far the analysis looks. Past any of these limits the verdict is `unknown`, or stays `returned`."""

from msgspec import Struct

from valhalla_audit.index.index import Index

LARGE_TREE = 6_000  # C and C++ files
HOST_FAMILIES = frozenset({"c", "c-aligned", "new", "new[]"})


class Effort(Struct, frozen=True):
    calls: int  # deep, into the functions that are given the pointer
    wrappers: int  # deep, out to the callers that are handed it
    caller_files: int  # that may mention a wrapper's name; with more, only its own file is searched
    callers: int
    witness_files: int  # the same, in the search for a second call
    keepers: int  # functions read in search of a field's release
    keepers_in_doubt: int  # the same, once no leak can be proved
    moves: int  # from one field to another


FULL = Effort(
    calls=5, wrappers=3, caller_files=16, callers=40, witness_files=4, keepers=30, keepers_in_doubt=8, moves=1
)
# A large tree has thousands of host allocations, and few of any other kind.
LEAN = Effort(calls=2, wrappers=1, caller_files=0, callers=4, witness_files=0, keepers=8, keepers_in_doubt=2, moves=0)


def is_large(index: Index) -> bool:
    return sum(file.language == "cpp" for file in index.snapshot.files.values()) > LARGE_TREE
