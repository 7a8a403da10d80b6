"""Random whole programs, run by msnb in every way and by an oracle that shares no code with it."""
