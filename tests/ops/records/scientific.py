"""Complex numbers, Fourier transforms and functions of matrices."""

import importlib

import numpy as np
from ops.records.kit import case, i, m, record, seq, t, w, x, y, z, zm

cube = (t + 1j * t[::-1, ::-1]).astype("c8")

record("ops.real", case(z), case(x), like=np.real)
record("ops.imag", case(z), case(x), like=np.imag)
record("Tensor.real", case(z), like=np.real, shares="storage")
record("Tensor.imag", case(z), like=np.imag, shares="storage")
record("ops.conj", case(z), case(x), like=np.conj)
record("ops.angle", case(z), case(x), like=np.angle)
record("ops.sgn", case(z), case(x), like=lambda z: z / abs(z))
record("ops.polar", case(abs(x), y), like=lambda size, angle: size * np.exp(1j * angle))
record("ops.Complex", case(x, y), like=lambda a, b: a + 1j * b)
record("ops.ComplexAbs", case(z), like=abs)
record("ops.is_complex", case(z).unbatched(), case(x).unbatched(), like=np.iscomplexobj)
record("ops.isreal", case(np.array([1, 1j], "c8")).rough(), case(i), like=np.isreal)
record("ops.view_as_real", case(z), like=lambda z: np.stack([z.real, z.imag], -1))
record("ops.adjoint", case(cube), like=lambda z: z.conj().swapaxes(1, 2))
record("Tensor.mH", case(cube), like=lambda z: z.conj().swapaxes(1, 2))
record("Tensor.H", case(z), case(x), like=lambda z: z.conj().T)
record("ops.ConjugateTranspose", case(cube, (1, 2, 0)), like=lambda z, order: z.conj().transpose(order))


def scipys(name, module="fft"):
    """A function of SciPy's, which a peer need not have."""
    return lambda *args, **kwargs: getattr(importlib.import_module(f"scipy.{module}"), name)(*args, **kwargs)


for _name in "fft", "ifft", "rfft", "irfft", "hfft", "ihfft":
    _matrix, _cube = (x, t) if _name in ("rfft", "ihfft") else (z, cube)
    record(f"ops.{_name}", case(x), case(_matrix, 5, 0, "ortho"), like=scipys(_name))
    record(f"ops.{_name}2", case(_cube, (4, 3)), like=scipys(f"{_name}2"))
    record(f"ops.{_name}n", case(_cube), case(_cube, (2, 4), (1, 0), "forward"), like=scipys(f"{_name}n"))

record("ops.fftfreq", case(5, 0.1), case(4), like=np.fft.fftfreq)
record("ops.rfftfreq", case(5, 0.1), case(4), like=np.fft.rfftfreq)
record("ops.fftshift", case(x), case(z, 1), like=np.fft.fftshift)
record("ops.ifftshift", case(x), case(z, 1), like=np.fft.ifftshift)


def fft_with_size(x, signal_ndim, inverse, real, norm="backward", onesided=True, signal_sizes=None):
    transform = getattr(np.fft, "i" * inverse + "r" * (real and onesided) + "fftn")
    return transform(x, signal_sizes, range(-signal_ndim, 0), norm)


record(
    "ops.FFTWithSize",
    case(cube, signal_ndim=2, inverse=False, real=False, norm="ortho"),
    case(x, signal_ndim=1, inverse=False, real=True, onesided=False),
    case(z, signal_ndim=2, inverse=True, real=True, signal_sizes=(2, 5)),
    like=fft_with_size,
)


def spectra(signal, window, hop_length, **_):
    frames = np.lib.stride_tricks.sliding_window_view(signal, len(window), -1)[..., ::hop_length, :]
    return np.fft.fft(frames * window).swapaxes(-1, -2)


def stft(signal, n_fft, hop_length, win_length, window):
    padded = np.pad(signal, [(0, 0), (n_fft // 2,) * 2], "reflect")
    half = spectra(padded, np.pad(window, (n_fft - win_length) // 2), hop_length)[:, : n_fft // 2 + 1]
    return np.stack([half.real, half.imag], -1)


_settings = {"n_fft": 3, "hop_length": 2, "win_length": 3, "normalized": False}
record("ops.STFT", case(seq[0], w, **_settings, onesided=False, return_complex=True), like=spectra)
record("ops.stft", case(seq[0], 5, 2, 3, w), like=stft)


def eig(a, compute_v=True):
    values, vectors = np.linalg.eig(a)
    return values + 0j, vectors + 0j if compute_v else np.array(0j)


record("ops.eig", case(m), case(zm), like=eig)
record("ops.eigvals", case(m), case(zm), like=lambda a: eig(a)[0])
record("ops.Eig", case(zm, compute_v=True), case(m, compute_v=False), like=eig)
record("ops.matrix_exp", case(m / 4), case(zm / 4), like=scipys("expm", "linalg"))
record("ops.MatrixLogarithm", case(zm), like=lambda a: scipys("logm", "linalg")(a.astype("c16")))
