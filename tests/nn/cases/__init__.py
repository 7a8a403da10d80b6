"""More records for peer_cases.py, by family."""
