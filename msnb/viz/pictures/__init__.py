"""From a graph to a picture.

drawing.py     a graph as boxes and edges (diagram.py), with labels.py for the words
mirror.py      which pass each box is in, and the row of each backward one
nesting.py     boxes in boxes: layers, lines, and layers that repeat
summaries.py   what a folded box says, with formulas.py for the gradient of a line
composing.py   those four in turn; diffs.py and ordering.py are for the pictures that need them
folding.py     which boxes a picture opens with
sheets.py      the layout of each box alone, from which the page puts a picture together
words.py       the text in a box
dot.py, ladder.py, style.py, svg.py    a still picture
layout.py      the one way to Graphviz
"""
