"""Choosing a split for every node."""
