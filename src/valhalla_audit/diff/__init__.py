"""What changed between two packs, read with no source."""
