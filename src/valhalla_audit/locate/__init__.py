"""Turn a name, a pattern, a place or a binary's symbol into anchors."""
