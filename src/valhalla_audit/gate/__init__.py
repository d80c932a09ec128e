"""Compares a working tree with a base commit, under the base's policy."""
