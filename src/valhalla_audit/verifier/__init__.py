"""Checks a received pack: integrity, witnesses, anchors and rerun."""

from valhalla_audit.verifier.levels import verify
from valhalla_audit.verifier.outcome import Verification

__all__ = ["Verification", "verify"]
