"""Where tensors meet NumPy and plain Python (docs/numpy.md).

conversions.py  `float(t)`, `np.asarray(t)` and the other special methods that they call
leaving.py      the ways out of tensors, at which a gradient could be lost
proxies.py      Tensors that stand for NumPy's arrays and scalars
arrays.py       the calls that NumPy offers to no tensor, such as `np.array([s, t])`
draws.py        those among them that draw random numbers
"""
