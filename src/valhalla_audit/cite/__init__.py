"""Checks the files, lines, names and calls that a document cites against the source."""
