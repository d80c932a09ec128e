"""Checks a pack's static evidence against a real run. The only program run is the one that the user typed."""
