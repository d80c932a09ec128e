"""Arguments in, text out, no analysis."""
