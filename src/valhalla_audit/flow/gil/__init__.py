"""Python's global interpreter lock (GIL): the C API used without it, and an exit that does not restore it.

`locks.py` recognises the calls and guards that take, release or need the lock, and `machine.py` tracks it along a path.
Start at `entries.py`, which chooses the functions to check and reports the findings.
"""
