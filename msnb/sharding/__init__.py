"""Splits a graph over devices. docs/sharding.md is the manual, and planner.py calls the rest.

    layouts.py       how one tensor lies on the devices
    strategies.py    checks what `Primitive.shard` was given, and marks the operator's nodes
    search/          chooses a split for every node; limits.py keeps that within a device's memory
    emit/            the pass that writes the graph which every device runs
    plan.py          what was decided; operators.py puts it in the user's terms

A primitive's record says which of its dimensions can be split together.
"""
