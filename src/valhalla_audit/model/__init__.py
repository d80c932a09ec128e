"""Anchors, symbols, edges, conditions, gaps and verdicts: typed data, no I/O."""
