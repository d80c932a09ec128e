"""One snapshot of a folder or a git revision: files, encodings, digests."""
