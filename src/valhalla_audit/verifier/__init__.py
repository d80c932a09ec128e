"""Checks a received pack at four levels, each of which catches what the one before cannot.

Start at `levels.py`, which runs them on the untrusted `Received` pack: `integrity` (the manifest), `witnesses` (the
pack against itself, with `citations` and `reach`), `excerpts` (the anchors against the source), and `rerun` (a fresh
audit, compared by `differences`). `drift` compares a pack with newer source instead, and `text` prints the `outcome`.
"""

from valhalla_audit.verifier.levels import verify
from valhalla_audit.verifier.outcome import Verification

__all__ = ["Verification", "verify"]
