"""A page that works offline: an overview, chains that zoom and open, and tables to search.

Chains are laid out by the page itself, so writing one needs no layout engine and gives the same bytes everywhere.
"""
