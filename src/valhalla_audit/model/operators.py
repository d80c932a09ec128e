"""What a framework's registries hold."""

from msgspec import Struct


class Registration(Struct, frozen=True, order=True):
    """A row of `operator_mapping.csv`: one key of one registry, at its macro or schema line."""

    operator: str
    backend: str
    registry: str
    kernel: str
    path: str
    line: int
    kernel_path: str = ""
    kernel_line: int = 0
    condition: str = ""
    duplicate: bool = False
