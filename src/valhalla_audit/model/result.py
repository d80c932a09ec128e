"""The one document that an audit produces. Every file of a pack is a view of it."""

from msgspec import Struct

from valhalla_audit.model.bindings import Binding
from valhalla_audit.model.census import CensusRow
from valhalla_audit.model.chain import Chain
from valhalla_audit.model.claims import ClaimRow
from valhalla_audit.model.coverage import Coverage
from valhalla_audit.model.dependencies import Dependency
from valhalla_audit.model.findings import Finding
from valhalla_audit.model.lifecycle import Lifecycle
from valhalla_audit.model.mounts import Crossing, Mounted
from valhalla_audit.model.operators import Registration, Rewrite
from valhalla_audit.model.options import Option
from valhalla_audit.model.reach import Reach
from valhalla_audit.model.requirements import Anchored
from valhalla_audit.model.revision import Revision
from valhalla_audit.model.stability import Stability


class Result(Struct, frozen=True, kw_only=True):
    """Any struct below with `path` and `line` fields, or `X_path` and `X_line`, cites a place that gets an anchor."""

    revision: Revision
    coverage: list[Coverage]
    bindings: list[Binding] = []
    operators: list[Registration] = []
    rewrites: list[Rewrite] = []
    dependencies: list[Dependency] = []
    requirements: list[Anchored] = []
    chains: list[Chain] = []
    untraced: int = 0  # public callables that reach native code, beyond those traced
    lifecycle: Lifecycle = Lifecycle()
    findings: list[Finding] = []
    options: list[Option] = []
    claims: list[ClaimRow] = []
    census: list[CensusRow] = []
    stability: Stability = Stability()
    reach: Reach | None = None  # none after `--quick`
    mounts: list[Mounted] = []
    crossings: list[Crossing] = []  # none after `--quick`
