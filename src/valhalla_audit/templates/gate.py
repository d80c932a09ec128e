"""What `valhalla gate` holds a change to."""

from msgspec import Struct, field


class RequiredChain(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A `[[gate.chain]]` table: `from` must go on reaching `to`. Both are names as `trace` takes them."""

    source: str = field(name="from")
    target: str = field(name="to")


class GatePolicy(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """The `[gate]` table. `register` is the committed list of bindings, relative to the source."""

    register: str = "evidence/api_mapping.csv"
    chain: tuple[RequiredChain, ...] = ()

    def __post_init__(self) -> None:
        parts = self.register.lower().split("/")
        if {"", ".", "..", ".git"}.intersection(parts) or set(self.register) & set("\\:\0"):
            raise ValueError("'register' must be a path inside the source, written with '/'")
        if not parts[-1].endswith(".csv"):
            raise ValueError("'register' must name a .csv file")
