"""Python's global interpreter lock: the C API used without it, and an exit that leaves it moved."""
