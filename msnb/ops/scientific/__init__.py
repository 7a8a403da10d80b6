"""Operations for science and signals: complex numbers, Fourier transforms, windows, matrix functions."""
