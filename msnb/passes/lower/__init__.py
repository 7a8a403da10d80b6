"""Passes that say the same program in fewer and plainer constructs."""
