"""What a compilation read from outside, to be checked on the next call."""
