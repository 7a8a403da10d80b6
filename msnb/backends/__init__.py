"""The ways to run a graph, behind one interface.

interface.py    what a back end is: what it supports, which passes it wants, and how it compiles
catalogue.py    all of them, in the order in which they are offered a call
executable.py   one program, and what each back end has made of it
stages.py       passes, and the stages that they make
lowering.py     what the tables of lowerings in llvm/ and xla/ have in common
nodes.py, lifetimes.py, work.py    what back ends ask about a node, a value's last use, and a graph's cost

evaluator.py, nan_check.py, python/, llvm/, xla/, devices.py and ranks/ are the back ends. tiers.py goes
from one to the next as a graph gets hot.
"""
