"""What a tree contains: its lines, its binaries, and the functions that it declares but never defines."""
