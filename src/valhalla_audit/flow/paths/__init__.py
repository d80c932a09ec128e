"""The path engine: symbolic execution of one function at a time, with merging, bounds and summaries of callees.

A kind of bug subclasses three things: `State` for what it tracks, `Execution` for what a statement does to that, and
`PathQuery` for when a path ends. It then calls `Analysis.explore` on a `Routine`.

Read `values.py` first for the vocabulary, then `exploration.py` for the loop. `evaluation.py` and `execution.py` run
expressions and statements, and `confidence.py` grades the findings.
"""
