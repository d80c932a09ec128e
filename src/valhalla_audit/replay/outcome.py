"""What a replay found."""

from typing import NamedTuple

from valhalla_audit.pack.observations import Observation


class ReplayOutcome(NamedTuple):
    """The observation to add to the pack, whose summary is also what is printed, and the exit code."""

    observation: Observation
    exit_code: int
