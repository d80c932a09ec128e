"""Bounded, ordered search over what the linker resolves."""
