"""What a framework's registries hold."""

from typing import Literal

from msgspec import Struct

Purpose = Literal[
    "kernel",  # computes the operator on a back end
    "definition",  # declares the operator
    "host",  # prepares a kernel's run: shapes, tiling
    "gradient",  # builds the operator's backward step
    "pass",  # may rewrite or fuse the operator while a graph is compiled
]


class Registration(Struct, frozen=True, order=True, kw_only=True):
    """A row of `operator_mapping.csv`: one key of one registry, at its macro or schema line."""

    operator: str
    purpose: Purpose = "kernel"
    backend: str = ""
    variant: str = ""  # the back end's label, where it stands for a special case
    registry: str
    kernel: str = ""
    path: str
    line: int
    kernel_path: str = ""
    kernel_line: int = 0
    condition: str = ""
    duplicate: bool = False
    no_kernel_on: str = ""  # the back ends for which no row of this operator has a kernel


class Rewrite(Struct, frozen=True, order=True, kw_only=True):
    """A row of `fusion.csv`: an operator that a pass has in its pattern, or puts into the graph."""

    name: str
    role: Literal["matches", "makes"]
    operator: str
    backend: str = ""
    path: str
    line: int
