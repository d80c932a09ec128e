"""Which public APIs a file, a name or a change can affect, and what could hide more.

`targets.py`, the place to start, turns what was asked about into `Seeds`: the frames that have changed or that use
something which has (`native.py` for C++, `python.py` for Python). `spread.py` follows their callers up to the public
APIs, and `gaps.py` lists the unfollowed calls that could lead to others.
"""
