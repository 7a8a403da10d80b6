"""How one node can be split."""
