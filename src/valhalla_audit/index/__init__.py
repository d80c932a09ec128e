"""Run extraction on all cores, and keep the facts in SQLite by content."""
