"""Viscous Burgers' equation on a periodic domain, by a Fourier spectral method and RK4."""

import numpy as np


def rhs(u_hat, k, nu, dealias):
    u = np.real(np.fft.ifft(u_hat))
    flux = np.fft.fft(0.5 * u**2)
    flux[~dealias] = 0
    return -1j * k * flux - nu * k**2 * u_hat


def solve(nu, amplitudes, n=32, t_end=0.2, dt=0.01):
    x = np.linspace(0, 2 * np.pi, n, endpoint=False)
    k = np.fft.fftfreq(n, d=1.0 / n)
    dealias = np.abs(k) < n / 3

    u0 = np.zeros(n)
    for m, a in enumerate(amplitudes, start=1):
        u0 += a * np.sin(m * x)

    u_hat = np.fft.fft(u0)
    for _ in range(int(round(t_end / dt))):
        k1 = rhs(u_hat, k, nu, dealias)
        k2 = rhs(u_hat + 0.5 * dt * k1, k, nu, dealias)
        k3 = rhs(u_hat + 0.5 * dt * k2, k, nu, dealias)
        k4 = rhs(u_hat + dt * k3, k, nu, dealias)
        u_hat = u_hat + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return x, np.fft.ifft(u_hat).real


def energy(params):
    nu, amplitudes = params[0], params[1:]
    x, u = solve(nu, amplitudes)
    dx = x[1] - x[0]
    return 0.5 * np.sum(u**2) * dx + np.max(np.abs(np.gradient(u, dx)))
