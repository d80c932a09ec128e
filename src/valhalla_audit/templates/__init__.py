"""Load and validate TOML templates and `valhalla.toml` into one plan."""
