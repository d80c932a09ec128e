"""Which sources form which extension or library, as the build files say. They are read, and never run."""
