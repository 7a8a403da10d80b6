"""Makes a failing program short enough to read."""

import ast
import re


def shrunk(source, still_fails):
    """Takes out statements, and the blocks around statements, for as long as `still_fails(source)`."""
    tree, is_shorter = ast.parse(source), True
    while is_shorter:
        is_shorter = False
        for block in _blocks(tree):
            for index in reversed(range(len(block))):
                before = list(block)
                for replacement in _simpler(block[index]):
                    block[index : index + 1] = replacement
                    if block and still_fails(ast.unparse(tree)):
                        is_shorter = True
                        break
                    block[:] = before
    return ast.unparse(tree)


def _blocks(node):
    """From the outside in, and only those that are still there by then."""
    for name in "body", "orelse", "finalbody", "handlers":
        if isinstance(block := getattr(node, name, None), list):
            yield from [block] if name != "handlers" else []
            for statement in list(block):
                yield from _blocks(statement)


def _simpler(statement):
    if re.match(r"(if )?i\d+ ", ast.unparse(statement)):  # without it, a `while` might never end
        return []
    return [[], statement.body] if isinstance(statement, ast.If | ast.For | ast.Try) else [[]]
