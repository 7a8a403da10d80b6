"""The likelihood of noisy positions under a constant-velocity model, by a Kalman filter."""

import math

import numpy as np

rng = np.random.default_rng(0)
DT = 0.1
measurements = np.cumsum(rng.normal(0.1, 0.2, size=(25, 2)), axis=0)
measurements[7] = np.nan  # the sensor dropped one


class KalmanFilter:
    def __init__(self, q, r, drag):
        self.F = np.eye(4)
        self.F[0, 2] = self.F[1, 3] = DT
        self.F[2, 2] = self.F[3, 3] = math.exp(-drag * DT)
        self.H = np.array([[1, 0, 0, 0], [0, 1, 0, 0]])
        block = q * np.array([[DT**3 / 3, DT**2 / 2], [DT**2 / 2, DT]])
        self.Q = np.kron(block, np.eye(2))
        self.R = np.diag([r, 2 * r])
        self.x = np.zeros((4, 1))
        self.P = np.identity(4)

    def predict(self):
        self.x = self.F.dot(self.x)
        self.P = self.F @ self.P @ self.F.T + self.Q

    def update(self, z):
        y = z.reshape(-1, 1) - self.H @ self.x
        S = self.H @ self.P @ self.H.T + self.R
        K = self.P @ self.H.T @ np.linalg.inv(S)
        self.x += K @ y
        self.P = (np.eye(len(self.x)) - K @ self.H) @ self.P
        _, logdet = np.linalg.slogdet(S)
        return -0.5 * (logdet + (y.T @ np.linalg.solve(S, y)).item() + len(z) * np.log(2 * np.pi))


def negative_log_likelihood(theta):
    q, r, drag = np.exp(theta)
    kf = KalmanFilter(q, r, drag)
    total = 0.0
    for z in measurements:
        kf.predict()
        if np.any(np.isnan(z)):
            continue
        total += kf.update(z)
    return -total
