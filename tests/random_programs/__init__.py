"""Random whole programs, run by msnb in every way that it can and by an oracle that shares no code with it."""
