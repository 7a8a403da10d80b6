"""Who runs a call, an attribute or an operator: we, CPython now, or CPython on every run."""
