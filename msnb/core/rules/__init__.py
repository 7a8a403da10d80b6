"""What the rules in a record are written with, and those that follow from a Kind or a trait."""
