"""Passes of your own. docs/extending.md is the manual.

@add_pass
def log_of_exp(term):
    match term:
        case Term("log", [Term("exp", [x])]):
            return x
"""

from msnb.compiler.own_passes import add_pass, added_passes, remove_pass
from msnb.passes.optimize.rewrite import Constant, Term

__all__ = ["Constant", "Term", "add_pass", "added_passes", "remove_pass"]
