"""Hazards of floating-point arithmetic, and the casts that narrow to half precision."""
