"""NumPy's own functions, called on Tensors. They keep NumPy's arguments, defaults and dtypes.

protocol.py     what NumPy calls: it finds an operation, or else lets NumPy do the work
operands.py     NumPy's rules for converting and promoting
ufuncs.py       ufuncs and their methods
functions.py    the other functions that compute
fourier.py      complex numbers and `np.fft`
complex_order.py   sorting and comparing those
orders.py       sorting, searching and counting
linalg.py       products and `np.linalg`
polynomials.py  `np.polyfit` and its kin, and `np.polynomial`
functionals.py  those that call the user's functions
scipy_*.py      the common calls of SciPy
shapes.py       those that only rearrange, which give views where NumPy does
"""
