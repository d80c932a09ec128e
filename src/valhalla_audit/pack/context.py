"""What every view is drawn from."""

from dataclasses import dataclass
from functools import cached_property

import msgspec

from valhalla_audit.model.anchors import Anchor
from valhalla_audit.model.result import Result
from valhalla_audit.pack.analyser import this_analyser
from valhalla_audit.pack.anchors import cited_places, pin
from valhalla_audit.pack.chain_file import renumbered
from valhalla_audit.pack.manifest import FORMAT, TOOL, Terms
from valhalla_audit.source.committed import CommitTree
from valhalla_audit.source.snapshot import Snapshot
from valhalla_audit.templates.plan import Plan
from valhalla_audit.witness.faults import Fault, Witness
from valhalla_audit.witness.paths import as_chain


@dataclass(frozen=True, eq=False)
class Context:
    """One audit. Views take the revision from `result`, and never show `snapshot.root`, which varies by machine."""

    result: Result
    plan: Plan
    snapshot: Snapshot

    @cached_property
    def terms(self) -> Terms:
        revision, analyser = self.result.revision, this_analyser()
        return Terms(
            tool=TOOL,
            format=FORMAT,
            version=analyser.version,
            analyser=analyser.digest,
            libraries=analyser.libraries,
            commit=revision.commit,
            prefix=revision.prefix,
            differing=revision.differing,
            read_from="commit" if isinstance(self.snapshot.tree, CommitTree) else "folder",
            plan=msgspec.json.decode(msgspec.json.encode(self.plan)),
        )

    @cached_property
    def anchors(self) -> dict[tuple[str, int], Anchor]:
        """Every place that the result cites, in order."""
        return {(anchor.path, anchor.line): anchor for anchor in pin(cited_places(self.result), self.snapshot)}

    @cached_property
    def unwitnessed(self) -> list[Fault]:
        """What the excerpts alone do not support, under the ids of `call_chain.json` and of `paths/`."""
        witness = Witness({place: anchor.excerpt for place, anchor in self.anchors.items()})
        paths = [as_chain(self.result.reach.paths)] if self.result.reach else []
        return [fault for chain in (*renumbered(self.result.chains), *paths) for fault in witness.faults(chain)]

    def excerpt(self, path: str, line: int) -> str:
        """The text of a cited line, without its indentation."""
        anchor = self.anchors.get((path, line))
        return anchor.excerpt if anchor else ""
