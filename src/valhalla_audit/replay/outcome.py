"""What a replay found."""

from typing import NamedTuple

from valhalla_audit.pack.observations import Observation


class ReplayOutcome(NamedTuple):
    """The observation's summary is also what is printed."""

    observation: Observation
    exit_code: int
