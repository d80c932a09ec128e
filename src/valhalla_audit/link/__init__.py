"""Resolve calls on demand, within each language and across the border."""
