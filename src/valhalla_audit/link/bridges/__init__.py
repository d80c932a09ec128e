"""Bridges from Python to native code: run each extension module's set-up code on paper, and note what it binds."""
