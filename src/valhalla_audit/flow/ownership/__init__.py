"""What becomes of each allocation: leaks, wrong or double releases, and uses after release.

One *block* (memory, a handle or a reference) is followed along every path. `sites.py` finds the allocations, and
`verdicts.py`, the place to start, explores each with a `BlockQuery` and judges its `endings.py`. `misuses.py` starts
from releases and borrowed references instead.

`state.py` and `transitions.py` are the state machine, and `execution.py` drives it. It hands calls to `calls.py`, which
picks `listed.py`, `library.py` or, for the tree's own functions, `summaries.py`. `holders.py` follows a block that is
left in a field or a global, and `callers.py` one that is handed to the caller.
"""
