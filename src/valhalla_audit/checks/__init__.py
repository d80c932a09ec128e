"""Rules and their findings. `kinds/` has the rules; the rest are the analyses that several kinds share."""
