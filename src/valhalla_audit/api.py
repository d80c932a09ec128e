"""The functions of the public API. Each does what the command of the same name does."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from valhalla_audit.model.chain import Chain
from valhalla_audit.model.result import Result
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.delivery import Delivery
from valhalla_audit.pipeline.mounts import as_paths
from valhalla_audit.pipeline.project import open_project
from valhalla_audit.pipeline.trace import run_trace
from valhalla_audit.templates.plan import Request


def audit(
    source: str | PathLike[str] = ".",
    output: str | PathLike[str] | None = None,
    *,
    entries: Sequence[str] = (),
    templates: Sequence[str] = (),
    rev: str | None = None,
    defines: Sequence[str] = (),
    undefines: Sequence[str] = (),
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    quick: bool = False,
    mounts: Sequence[str | PathLike[str]] = (),
) -> Result:
    """Audit a project. With `output`, also write the pack there. With `quick`, the result has no `reach`."""
    request = _request(
        quick,
        entries=entries,
        templates=templates,
        defines=defines,
        undefines=undefines,
        include=include,
        exclude=exclude,
    )
    delivery = None if output is None else Delivery(Path(source), Path(output))
    with open_project(Path(source), request, rev, mounts=as_paths(mounts)) as project:
        return delivery.run(project)[0] if delivery else run_audit(project)


def trace(
    name: str,
    source: str | PathLike[str] = ".",
    *,
    to: str | None = None,
    callers: bool = False,
    backward: bool = False,
    backend: str = "",
    templates: Sequence[str] = (),
    rev: str | None = None,
    defines: Sequence[str] = (),
    undefines: Sequence[str] = (),
    mounts: Sequence[str | PathLike[str]] = (),
) -> Chain:
    """The chain from a name. When there is no path to `to`, it holds the entry alone."""
    request = _request(templates=templates, defines=defines, undefines=undefines)
    with open_project(Path(source), request, rev, mounts=as_paths(mounts)) as project:
        return run_trace(project, name, to=to, callers=callers, backward=backward, backend=backend).chain


def _request(quick: bool = False, **options: Sequence[str]) -> Request:
    lists = {name: (given,) if isinstance(given, str) else tuple(given) for name, given in options.items()}
    return Request(quick=quick, **lists)
