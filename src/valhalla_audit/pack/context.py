"""What every view is drawn from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.model.mounts import split_path
from valhalla_audit.model.result import Result
from valhalla_audit.model.revision import Revision
from valhalla_audit.pack.analyser import this_analyser
from valhalla_audit.pack.anchors import cited_places, pin
from valhalla_audit.pack.chain_file import renumbered
from valhalla_audit.pack.manifest import FORMAT, TOOL, Terms, TreeRead
from valhalla_audit.pack.omissions import omissions
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.templates.plan import Plan
from valhalla_audit.witness.faults import Fault, Witness
from valhalla_audit.witness.paths import as_chain


@dataclass(frozen=True, eq=False)
class AuditedTree:
    """One tree of an audit."""

    plan: Plan
    snapshot: Snapshot


@dataclass(frozen=True, eq=False)
class ViewContext:
    """One audit. Views take each revision from `result`, and never show a snapshot's root, which varies by machine."""

    result: Result
    plan: Plan
    snapshot: Snapshot
    mounts: Mapping[str, AuditedTree] = field(default_factory=dict)

    @cached_property
    def sources(self) -> dict[str, AuditedTree]:
        """By name. The audited tree comes first, and has none."""
        return {"": AuditedTree(self.plan, self.snapshot), **self.mounts}

    @cached_property
    def revisions(self) -> dict[str, Revision]:
        return {"": self.result.revision, **{each.name: each.revision for each in self.result.mounts}}

    def source_of(self, path: str) -> tuple[AuditedTree, str]:
        """With the path as that tree spells it."""
        name, inner = split_path(path, self.mounts)
        return self.sources[name], inner

    @cached_property
    def terms(self) -> Terms:
        analyser, own = this_analyser(), self._reading("")
        return Terms(
            tool=TOOL,
            format=FORMAT,
            version=analyser.version,
            analyser=analyser.digest,
            libraries=analyser.libraries,
            commit=own.commit,
            prefix=own.prefix,
            differing=own.differing,
            read_from=own.read_from,
            plan=own.plan,
            mounts=tuple(map(self._reading, self.mounts)),
        )

    def _reading(self, name: str) -> TreeRead:
        revision, source = self.revisions[name], self.sources[name]
        return TreeRead(
            name=name,
            commit=revision.commit,
            prefix=revision.prefix,
            differing=revision.differing,
            read_from="commit" if isinstance(source.snapshot.tree, CommitTree) else "folder",
            plan=msgspec.json.decode(msgspec.json.encode(source.plan)),
        )

    @cached_property
    def anchors(self) -> dict[tuple[str, int], Anchor]:
        """Every place that the result cites, in order."""
        snapshots = {name: each.snapshot for name, each in self.sources.items()}
        return {(anchor.path, anchor.line): anchor for anchor in pin(cited_places(self.result), snapshots)}

    @cached_property
    def unwitnessed(self) -> list[Fault]:
        """What the excerpts alone do not support, under the ids of `call_chain.json` and of `paths/`."""
        witness = Witness({place: anchor.excerpt for place, anchor in self.anchors.items()})
        paths = [as_chain(self.result.reach.paths)] if self.result.reach else []
        return [fault for chain in (*renumbered(self.result.chains), *paths) for fault in witness.faults(chain)]

    @cached_property
    def omissions(self) -> list[str]:
        coverage = [*self.result.coverage, *(row for each in self.result.mounts for row in each.coverage)]
        return list(omissions(self.terms, coverage, self.result.findings))

    def text(self, path: str) -> bytes:
        """A file of any of the trees."""
        source, inner = self.source_of(path)
        return source.snapshot.text(inner)

    def excerpt(self, path: str, line: int) -> str:
        """The text of a cited line, without its indentation."""
        anchor = self.anchors.get((path, line))
        return anchor.excerpt if anchor else ""
