"""What a tree contains: its lines, its binaries, and the functions that it declares but never defines.

`tallies.py` reads each file once, with `languages.py` and `binaries.py`, and `undefined.py` compares the tallies. Start
with `count.py`, which sums them into rows.
"""
