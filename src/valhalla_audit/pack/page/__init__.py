"""A page that works offline: an overview, one search, tables, chains that zoom and open, and every API's paths.

Chains are laid out by the page itself, so writing one needs no layout engine and gives the same bytes everywhere.
"""
