"""A graph as mathematics: its equations, and the chain rule for them. Each module uses only those above it.

terms.py      what equations are made of
algebra.py    making terms, tidily: `1 * x * x` is made as x squared
rules.py      one node as a term, and one operation's derivative, from the rule in its record
rolling.py    a loop that was unrolled, as a loop again
reading.py    a graph as equations, one for each node
tidying.py    ... and then one for each of the user's variables
chain.py      the chain rule for those, backwards and forwards
closed.py     a small scalar program in closed form, by SymPy
systems.py    all that for each function of a compilation
pieces.py     typesetting, as LaTeX and as MathML at once
names.py      how a variable is written
numerals.py   ... a number
elements.py   ... a term that goes element by element
notation.py   ... and any other
page.py       the rows of the Formula tab and of `Compilation.latex`
"""
