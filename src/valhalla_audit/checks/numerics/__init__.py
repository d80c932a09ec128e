"""Hazards of floating-point arithmetic, and the casts that narrow to half precision.

Start at `survey.py`, which has `units.py` read each file. There `sifting.py` picks the functions that may matter,
`instances.py` instantiates their templates with the types from `build_types.py`, and `hazards.py` judges their data
flow. `kernels.py` and `clearance.py` show the opposite, that a kernel has no hazard. `overflow.py` stands apart: it
traces loss scaling.
"""
