"""Splits a graph over devices."""
