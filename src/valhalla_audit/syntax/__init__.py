"""Mask macros without moving offsets, split `#if` variants, and parse with tree-sitter."""
