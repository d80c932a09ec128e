"""Valhalla audits Python + C++ code bases without building them."""
