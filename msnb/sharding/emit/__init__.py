"""Writing the graph that each device runs."""
