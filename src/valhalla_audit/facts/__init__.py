"""Pure extraction: the bytes of one file in, its facts and gaps out."""
