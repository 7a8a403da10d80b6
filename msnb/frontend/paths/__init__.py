"""Following every path that a tensor may choose: undoing one path's changes, and joining paths."""
