"""The template language: built-in templates and a project's `valhalla.toml` share it."""

from msgspec import Struct, field

from valhalla_audit.templates.allocators import Accessor, Allocator, Format, MemoryRules, Nonnull, Releaser, Subject
from valhalla_audit.templates.builds import Builder, Extension
from valhalla_audit.templates.claims import Claim
from valhalla_audit.templates.detection import Detect
from valhalla_audit.templates.gate import GatePolicy
from valhalla_audit.templates.gil import GilRules
from valhalla_audit.templates.kernels import Dtype, DtypeSwitch, Launcher
from valhalla_audit.templates.macros import Macro
from valhalla_audit.templates.numerics import Numerics
from valhalla_audit.templates.options import OptionTable
from valhalla_audit.templates.python import PythonRules
from valhalla_audit.templates.registries import Backend, Boundary, Dispatch, Handover, KeyConstant, Registry
from valhalla_audit.templates.requirements import Requirement
from valhalla_audit.templates.rules import GuardNames, Rule
from valhalla_audit.templates.schemas import Schema
from valhalla_audit.templates.waivers import Waiver


class Template(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """One TOML file, or several merged.

    A new section needs only its field here: `merging` joins lists, merges tables and lets later values win.
    Folders are patterns as in `.gitignore`; `fold` and `runtime` hold patterns of qualified names.
    """

    description: str = ""
    extends: tuple[str, ...] = ()
    detect: tuple[Detect, ...] = ()

    entries: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    secondary: tuple[str, ...] = ()
    vendored: tuple[str, ...] = ()
    fold: tuple[str, ...] = ()
    runtime: tuple[str, ...] = ()
    link_base: str = ""
    mounts: tuple[str, ...] = field(default=(), name="with")  # other trees' folders, from this one's

    python: PythonRules = PythonRules()
    macro: tuple[Macro, ...] = ()
    backend: tuple[Backend, ...] = ()
    registry: tuple[Registry, ...] = ()
    key_constant: tuple[KeyConstant, ...] = ()
    dispatch: tuple[Dispatch, ...] = ()
    schema: tuple[Schema, ...] = ()
    stop: tuple[Boundary, ...] = ()
    extension: tuple[Extension, ...] = ()
    builder: tuple[Builder, ...] = ()
    launcher: tuple[Launcher, ...] = ()
    dtype: tuple[Dtype, ...] = ()
    dtype_switch: tuple[DtypeSwitch, ...] = ()
    handover: tuple[Handover, ...] = ()
    requirement: tuple[Requirement, ...] = ()
    allocator: tuple[Allocator, ...] = ()
    releaser: tuple[Releaser, ...] = ()
    accessor: tuple[Accessor, ...] = ()
    format: tuple[Format, ...] = ()
    nonnull: tuple[Nonnull, ...] = ()
    memory: MemoryRules = MemoryRules()
    gil: GilRules = GilRules()
    subject: tuple[Subject, ...] = ()
    rule: tuple[Rule, ...] = ()
    guards: GuardNames = GuardNames()
    options: tuple[OptionTable, ...] = ()
    claim: tuple[Claim, ...] = ()
    waiver: tuple[Waiver, ...] = ()
    numerics: Numerics = Numerics()
    gate: GatePolicy = GatePolicy()
