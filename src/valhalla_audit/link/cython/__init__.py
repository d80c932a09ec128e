"""How Cython files make up modules, and what those offer to Python. Their calls are followed by `link.python`."""
