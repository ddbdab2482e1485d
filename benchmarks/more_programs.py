"""Programs in other styles than those of programs.py: loops over slices, rolls, masks, gathers and many small steps.

python benchmarks/compare.py clarray --reference cupy --large --programs benchmarks/more_programs.py
"""

import math

import numpy as np


def logistic_regression(xp, n):
    """Fifty steps of Adam."""
    rng = np.random.default_rng(1)
    features = rng.standard_normal((n, 200))
    X, y = xp.asarray(features), xp.asarray(features[:, 0] + rng.standard_normal(n) > 0, dtype=float)

    def run():
        w, m, v, losses = xp.zeros(200), xp.zeros(200), xp.zeros(200), []
        for t in range(1, 51):
            p = 1 / (1 + xp.exp(-(X @ w)))
            g = X.T @ (p - y) / n + 1e-3 * w
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            w -= 0.01 * (m / (1 - 0.9**t)) / (xp.sqrt(v / (1 - 0.999**t)) + 1e-8)
            losses.append(-xp.mean(y * xp.log(p) + (1 - y) * xp.log(1 - p)))
        return w, xp.stack(losses)

    return run


def maxwell(xp, n):
    """Finite differences in time, with a point source and a probe."""
    start = xp.asarray(np.random.default_rng(2).standard_normal((n, n), np.float32))

    def run():
        E, Hx, Hy, probe = start.copy(), xp.zeros((n, n - 1), "f4"), xp.zeros((n - 1, n), "f4"), xp.zeros(100, "f4")
        for t in range(100):
            Hx -= 0.5 * (E[:, 1:] - E[:, :-1])
            Hy += 0.5 * (E[1:] - E[:-1])
            E[1:-1, 1:-1] += 0.5 * (Hy[1:, 1:-1] - Hy[:-1, 1:-1] - Hx[1:-1, 1:] + Hx[1:-1, :-1])
            E[n // 2, n // 2] += math.sin(0.1 * t)
            probe[t] = E[10, 10]
        return E, probe

    return run


def attention(xp, n):
    """Causal attention with sixteen heads, then a layer norm."""
    Q, K, V = map(xp.asarray, np.random.default_rng(3).standard_normal((3, 16, n, 64), np.float32))

    def run():
        scores = xp.where(xp.tril(xp.ones((n, n), bool)), Q @ K.transpose(0, 2, 1) / 8, -np.inf)
        weights = xp.exp(scores - scores.max(axis=-1, keepdims=True))
        out = (weights / weights.sum(axis=-1, keepdims=True)) @ V
        return (out - out.mean(axis=-1, keepdims=True)) / xp.sqrt(out.var(axis=-1, keepdims=True) + 1e-5)

    return run


def game_of_life(xp, n):
    start = xp.asarray(np.random.default_rng(4).integers(0, 2, (n, n), np.uint8))

    def run():
        grid = start
        for _ in range(30):
            near = sum(xp.roll(xp.roll(grid, i, 0), j, 1) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
            grid = ((near == 3) | ((grid == 1) & (near == 2))).astype(np.uint8)
        return grid

    return run


def mandelbrot(xp, n):
    """By masks."""
    c = xp.asarray(np.linspace(-2, 1, n) + 1j * np.linspace(-1, 1, n)[:, None])

    def run():
        z, counts = xp.zeros_like(c), xp.zeros(c.shape, int)
        for step in range(40):
            alive = xp.abs(z) < 2
            z[alive] = z[alive] ** 2 + c[alive]
            counts[alive] = step
        return counts

    return run


def lattice_boltzmann(xp, n):
    cx, cy = [0, 1, 0, -1, 0, 1, -1, -1, 1], [0, 0, 1, 0, -1, 1, 1, -1, -1]
    weights = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4
    start = xp.asarray(np.random.default_rng(6).uniform(0.95, 1.05, (9, n, n)) * np.reshape(weights, (9, 1, 1)))
    CX, CY = xp.asarray(np.array(cx, float)), xp.asarray(np.array(cy, float))

    def run():
        f = start.copy()
        for _ in range(20):
            rho = f.sum(axis=0)
            ux, uy = (f * CX[:, None, None]).sum(axis=0) / rho, xp.tensordot(CY, f, 1) / rho
            for i in range(9):
                cu = 3 * (cx[i] * ux + cy[i] * uy)
                f[i] += 1.2 * (rho * weights[i] * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2)) - f[i])
            for i in range(9):
                f[i] = xp.roll(f[i], (cx[i], cy[i]), (0, 1))
        return f

    return run


def lorenz_ensemble(xp, n):
    """Runge-Kutta steps."""
    start = xp.asarray(np.random.default_rng(7).normal(0, 5, (n, 3)))

    def slope(state):
        x, y, z = state[:, 0], state[:, 1], state[:, 2]
        return xp.stack([10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z], axis=1)

    def run():
        state, dt = start, 0.01
        for _ in range(25):
            a = slope(state)
            b = slope(state + dt / 2 * a)
            c = slope(state + dt / 2 * b)
            d = slope(state + dt * c)
            state = state + dt / 6 * (a + 2 * b + 2 * c + d)
        return state

    return run


def nonnegative_factors(xp, n):
    rng = np.random.default_rng(8)
    V, W0, H0 = (xp.asarray(rng.random(shape, np.float32)) for shape in ((n, n // 2), (n, 32), (32, n // 2)))

    def run():
        W, H = W0.copy(), H0.copy()
        for _ in range(30):
            H *= (W.T @ V) / (W.T @ W @ H + 1e-9)
            W *= (V @ H.T) / (W @ (H @ H.T) + 1e-9)
        return W, H

    return run


def arnoldi(xp, n):
    """Slices that grow at each step."""
    A = xp.asarray(np.random.default_rng(9).standard_normal((n, n)))

    def run():
        Q, H = xp.zeros((n, 41)), xp.zeros((41, 40))
        Q[:, 0] = A[0] / xp.linalg.norm(A[0])
        for k in range(40):
            v = A @ Q[:, k]
            H[: k + 1, k] = h = Q[:, : k + 1].T @ v
            v -= Q[:, : k + 1] @ h
            H[k + 1, k] = xp.linalg.norm(v)
            Q[:, k + 1] = v / H[k + 1, k]
        return H

    return run


def gaussian_mixture(xp, n):
    rng = np.random.default_rng(10)
    X = xp.asarray(rng.normal(rng.normal(0, 2, (10, 8))[rng.integers(0, 10, n)]))

    def run():
        means, variances, shares = X[:10].copy(), xp.ones((10, 8)), xp.full(10, 0.1)
        for _ in range(15):
            distances = ((X[:, None] - means) ** 2 / variances).sum(axis=-1)
            log_p = xp.log(shares) - 0.5 * (distances + xp.log(variances).sum(axis=1))
            r = xp.exp(log_p - log_p.max(axis=1, keepdims=True))
            r /= r.sum(axis=1, keepdims=True)
            counts = r.sum(axis=0)
            means = r.T @ X / counts[:, None]
            variances, shares = r.T @ (X * X) / counts[:, None] - means**2 + 1e-6, counts / n
        return means, variances

    return run


def jacobi_3d(xp, n):
    """With a test for convergence at each step."""
    f = xp.asarray(np.random.default_rng(11).standard_normal((n, n, n), np.float32))
    i, ahead, behind = slice(1, -1), slice(2, None), slice(None, -2)

    def run():
        u = xp.zeros_like(f)
        for _ in range(40):
            new = u.copy()
            sides = u[ahead, i, i] + u[behind, i, i] + u[i, ahead, i] + u[i, behind, i]
            new[i, i, i] = (sides + u[i, i, ahead] + u[i, i, behind] - f[i, i, i]) / 6
            if float(xp.abs(new - u).max()) < 1e-6:
                break
            u = new
        return u

    return run


def shortest_paths(xp, n):
    """Floyd and Warshall's method."""
    lengths = xp.asarray(np.random.default_rng(12).random((n, n), np.float32))

    def run():
        d = lengths
        for k in range(n):
            d = xp.minimum(d, d[:, k, None] + d[k])
        return d

    return run


def edge_filter(xp, n):
    """A convolution by shifted slices, then the gradient's size."""
    rng = np.random.default_rng(13)
    image, weights = xp.asarray(rng.random((n, n), np.float32)), xp.asarray(rng.random((7, 7), np.float32))

    def run():
        padded, smooth = xp.pad(image, 3, mode="reflect"), xp.zeros_like(image)
        for i in range(7):
            for j in range(7):
                smooth += weights[i, j] * padded[i : i + n, j : j + n]
        return xp.hypot(*xp.gradient(smooth))

    return run


def page_rank(xp, n):
    """On a list of edges."""
    sources, targets = map(xp.asarray, np.random.default_rng(14).integers(0, n, (2, 10 * n)))

    def run():
        degree, rank = xp.maximum(xp.bincount(sources, minlength=n), 1), xp.full(n, 1 / n)
        for _ in range(20):
            rank = 0.15 / n + 0.85 * xp.bincount(targets, weights=(rank / degree)[sources], minlength=n)
        return rank

    return run


def nearest_neighbours(xp, n):
    rng = np.random.default_rng(15)
    points, queries, values = map(xp.asarray, (rng.random((n, 16)), rng.random((n // 10, 16)), rng.random(n)))

    def run():
        distances = (queries**2).sum(axis=1)[:, None] - 2 * queries @ points.T + (points**2).sum(axis=1)
        return values[xp.argsort(distances, axis=1)[:, :10]].mean(axis=1)

    return run


def schrodinger(xp, n):
    """Split steps of the nonlinear equation."""
    x, k = np.linspace(-8, 8, n, endpoint=False), 2 * np.pi * np.fft.fftfreq(n, 16 / n)
    start, k2 = xp.asarray(np.exp(-(x**2) - x[:, None] ** 2 + 1j * x)), xp.asarray(k**2 + k[:, None] ** 2)

    def run():
        psi, drift = start, xp.exp(-0.005j * k2)
        for _ in range(40):
            psi = xp.fft.ifft2(drift * xp.fft.fft2(psi * xp.exp(-0.01j * xp.abs(psi) ** 2)))
        return psi

    return run


def bootstrap(xp, n):
    """Confidence intervals of a mean and a median."""
    rng = np.random.default_rng(17)
    data, draws = xp.asarray(rng.lognormal(size=n)), xp.asarray(rng.integers(0, n, (2000, n)))

    def run():
        samples = data[draws]
        return xp.percentile(samples.mean(axis=1), [2.5, 97.5]), xp.percentile(xp.median(samples, axis=1), [2.5, 97.5])

    return run


def price_paths(xp, n):
    """An Asian option with a barrier."""
    shocks = xp.asarray(np.random.default_rng(18).standard_normal((n, 252)))

    def run():
        paths = 100 * xp.exp(xp.cumsum(1e-4 + 0.0126 * shocks, axis=1))
        payoff = xp.maximum(paths.mean(axis=1) - 100, 0) * (paths.min(axis=1) > 80)
        return payoff.mean(), payoff.std()

    return run


def particles_in_cells(xp, n):
    """A plasma in one dimension."""
    rng, cells = np.random.default_rng(19), 1024
    x0, v0 = xp.asarray(rng.uniform(0, cells, n)), xp.asarray(rng.normal(0, 1, n))

    def run():
        x, v = x0.copy(), v0.copy()
        for _ in range(20):
            left = xp.floor(x).astype(int) % cells
            right, share = (left + 1) % cells, x - xp.floor(x)
            density = xp.bincount(left, 1 - share, cells) + xp.bincount(right, share, cells)
            field = xp.cumsum(density / density.mean() - 1)
            v += 0.1 * (field[left] * (1 - share) + field[right] * share)
            x = (x + 0.1 * v) % cells
        return v

    return run


def kalman_filters(xp, n):
    """Many small filters at once."""
    readings = xp.asarray(np.random.default_rng(20).standard_normal((20, n, 3)))
    F, H = xp.asarray(np.eye(6) + 0.1 * np.eye(6, k=3)), xp.asarray(np.eye(3, 6))

    def run():
        x, P = xp.zeros((n, 6)), xp.tile(xp.eye(6), (n, 1, 1))
        for z in readings:
            x, P = x @ F.T, F @ P @ F.T + 0.01 * xp.eye(6)
            K = P @ H.T @ xp.linalg.inv(H @ P @ H.T + 0.5 * xp.eye(3))
            x, P = x + xp.einsum("nij,nj->ni", K, z - x @ H.T), P - K @ H @ P
        return x, P

    return run


PROGRAMS = {
    "logistic_regression": (logistic_regression, 2_000, 200_000, 1e-9),
    "maxwell": (maxwell, 64, 2_048, 1e-5),
    "attention": (attention, 64, 2_048, 1e-5),
    "game_of_life": (game_of_life, 64, 4_096, 0),
    "mandelbrot": (mandelbrot, 100, 1_500, 1e-4),
    "lattice_boltzmann": (lattice_boltzmann, 32, 1_024, 1e-11),
    "lorenz_ensemble": (lorenz_ensemble, 1_000, 1_000_000, 1e-11),
    "nonnegative_factors": (nonnegative_factors, 200, 10_000, 1e-4),
    "arnoldi": (arnoldi, 300, 8_000, 1e-9),
    "gaussian_mixture": (gaussian_mixture, 2_000, 500_000, 1e-9),
    "jacobi_3d": (jacobi_3d, 20, 256, 1e-5),
    "shortest_paths": (shortest_paths, 100, 1_000, 0),
    "edge_filter": (edge_filter, 64, 4_096, 1e-5),
    "page_rank": (page_rank, 1_000, 1_000_000, 1e-11),
    "nearest_neighbours": (nearest_neighbours, 500, 20_000, 1e-11),
    "schrodinger": (schrodinger, 32, 1_024, 1e-11),
    "bootstrap": (bootstrap, 100, 20_000, 1e-11),
    "price_paths": (price_paths, 1_000, 400_000, 1e-11),
    "particles_in_cells": (particles_in_cells, 10_000, 4_000_000, 1e-9),
    "kalman_filters": (kalman_filters, 100, 200_000, 1e-11),
}
