"""The merge gate: compares a working tree with a base commit, under the base's policy.

Start at `decision.py`, which runs each check and returns the `Decision` of `outcome.py`. A change is blocked by a new
finding (`findings`), a broken required chain (`chains`), a removed binding that is still used (`removals`), a binding
that the register lacks (`register`), or a file that can no longer be read (`parsing`, `breakage`). `formats.py` prints
the decision.
"""
