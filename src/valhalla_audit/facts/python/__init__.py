"""Python source as a small typed tree."""
