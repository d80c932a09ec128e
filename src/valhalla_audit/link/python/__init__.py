"""Resolve Python calls on demand, by abstract interpretation."""
