"""From a graph to a picture.

drawing.py    a graph as a diagram (diagram.py), with labels.py for the words and sides.py
folding.py, diffs.py, ordering.py    what is done to a diagram
dot.py, style.py, layout.py, svg.py    a diagram as a picture
"""
