"""Operations for science and signals: complex numbers, Fourier transforms and functions of matrices."""
