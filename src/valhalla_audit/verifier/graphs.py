"""A pack's graph, for questions of your own."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from valhalla_audit.model.errors import InputError
from valhalla_audit.verifier.received import MalformedError, Received
from valhalla_audit.witness.paths import flaws

if TYPE_CHECKING:
    from valhalla_audit.model.networks import Network


class Pack:
    """A pack of any released format, as a folder, `.zip` or `.tar.gz`. Opening one does not verify it."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self._received = Received(Path(path))

    def to_networkx(self) -> Network:
        """The paths from every public API; for a pack that has none, its chains."""
        from valhalla_audit.model import networks

        try:
            paths = self._received.paths
            if paths and (flaw := next(flaws(paths), None)):
                raise InputError(f"the pack's paths are damaged: {flaw.reason}")
            return networks.of_paths(paths) if paths else networks.of_chains(self._received.chains)
        except MalformedError as error:
            raise InputError(f"the pack's {error.problem.file} {error.problem.message}") from None
