"""From a project to a written pack."""

from collections.abc import Sequence
from pathlib import Path

from valhalla_audit.locate.binary import Binary
from valhalla_audit.model.result import Result
from valhalla_audit.pack.context import AuditedTree, ViewContext
from valhalla_audit.pack.heat.observation import heat_map
from valhalla_audit.pack.heat.reader import read_profile
from valhalla_audit.pack.render import joined, parts
from valhalla_audit.pack.writer import check_destination, write_pack
from valhalla_audit.pipeline.audit import run_audit
from valhalla_audit.pipeline.beside import Job, side_by_side
from valhalla_audit.pipeline.observe import observe
from valhalla_audit.pipeline.project import Project
from valhalla_audit.pipeline.supplied import supplied_functions


class Delivery:
    """Checks the destination and the other inputs when it is made, so that a mistake does not cost a whole audit."""

    def __init__(
        self,
        source: Path,
        output: Path,
        binaries: Sequence[Path] = (),
        profile: Path | None = None,
        embed_sources: bool = False,
        sign_key: Path | None = None,
    ) -> None:
        check_destination(output, source, sign_key)
        self._output = output
        self._binaries = [Binary(path) for path in binaries]
        self._profile = read_profile(profile) if profile else None
        self._embed_sources = embed_sources
        self._sign_key = sign_key

    def run(self, project: Project) -> tuple[Result, list[str]]:
        """The result, and what the user should be told besides."""
        result, snapshot = run_audit(project), project.snapshot
        context = context_of(project, result)
        observed = Job(lambda: observe(result, snapshot, self._binaries))
        drawn = [Job(part) for part in parts(context)]
        side_by_side(project.index, *drawn, observed)
        observations = observed.result + supplied_functions(result, snapshot)
        notices = []
        if self._profile:
            observations.append(heat_map(self._profile, context))
            notices.append(observations[-1].summary)
        notices += write_pack(
            context, self._output, joined(job.result for job in drawn),
            observations=observations, embed_sources=self._embed_sources, sign_key=self._sign_key,
        )  # fmt: skip
        return result, notices


def context_of(project: Project, result: Result) -> ViewContext:
    mounts = {name: AuditedTree(each.plan, each.snapshot) for name, each in project.mounts.items()}
    return ViewContext(result, project.plan, project.snapshot, mounts)
