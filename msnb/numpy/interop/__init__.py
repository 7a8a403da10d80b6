"""NumPy's own functions, called on Tensors. They keep NumPy's arguments, defaults and dtypes.

protocol.py     what NumPy calls: it finds an operation, or else lets NumPy do the work
operands.py     NumPy's rules for converting and promoting
ufuncs.py       ufuncs and their methods
functions.py    the other functions that compute
fourier.py      complex numbers and `np.fft`
complex_order.py   sorting and comparing them
linalg.py       products, `np.linalg` and polynomials
shapes.py       those that only rearrange, which give views where NumPy does
"""
