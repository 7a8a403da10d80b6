"""Passes that make a graph cheaper, and keep its results."""
