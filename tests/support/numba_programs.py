"""Programs as Numba's users write them. Each entry of `CASES` has a plain function and a maker of its arguments."""

import math
from collections import namedtuple

import numpy as np

from clarray import prange

CASES = {}
WEIGHTS = np.array([0.25, 0.5, 0.25])
Box = namedtuple("Box", "low high")


def given(make):
    def register(function):
        CASES[function.__name__] = function, make
        return function

    return register


@given(lambda rng, n: (rng.random((n, 3)), rng.random(n), 2))
def bodies(position, mass, steps):
    velocity = np.zeros_like(position)
    for _ in range(steps):
        for i in prange(len(mass)):
            force = np.zeros(3)
            for j in range(len(mass)):
                if i != j:
                    apart = position[j] - position[i]
                    force += mass[j] * apart / (np.sum(apart**2) + 0.01) ** 1.5
            velocity[i] += 0.01 * force
        position += 0.01 * velocity
    return velocity


def escape(c, limit):
    z = 0j
    for count in range(limit):
        z = z * z + c
        if z.real**2 + z.imag**2 > 4:
            return count
    return limit


@given(lambda rng, n: (n, n + 3, 20))
def mandelbrot(rows, columns, limit):
    image = np.empty((rows, columns), np.int32)
    for i in prange(rows):
        for j in range(columns):
            image[i, j] = escape(complex(3 * j / columns - 2, 2 * i / rows - 1), limit)
    return image


@given(lambda rng, n: (rng.normal(size=20 * n), Box(-2.0, 2.0), 7))
def histogram(values, box, bins):
    counts, outside = np.zeros(bins, np.int32), 0
    for k in prange(values.size):
        if box.low <= values[k] < box.high:
            counts[int((values[k] - box.low) / (box.high - box.low) * bins)] += 1
        else:
            outside += 1
    return counts, outside


@given(lambda rng, n: (rng.integers(0, 4, n, np.uint8), rng.integers(0, 4, n + 5, np.uint8)))
def edit_distance(a, b):
    table = np.zeros((len(a) + 1, len(b) + 1), np.int64)
    table[:, 0], table[0] = np.arange(len(a) + 1), np.arange(len(b) + 1)
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + (a[i - 1] != b[j - 1]))
    return table[-1, -1]


@given(lambda rng, n: (rng.random(3 * n),))
def quicksort(a):
    stack = [(0, len(a) - 1)]
    while stack:
        low, high = stack.pop()
        if low >= high:
            continue
        pivot, i, j = a[(low + high) // 2], low, high
        while i <= j:
            while a[i] < pivot:
                i += 1
            while a[j] > pivot:
                j -= 1
            if i <= j:
                a[i], a[j] = a[j], a[i]
                i, j = i + 1, j - 1
        stack.append((low, j))
        stack.append((i, high))


@given(lambda rng, n: (rng.random((n, n)) < 0.2,))
def maze(wall):
    distance = np.full(wall.shape, -1)
    distance[0, 0] = 0
    frontier = [(0, 0)]
    while len(frontier) > 0:
        found = []
        for i, j in frontier:
            for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
                y, x = i + di, j + dj
                if 0 <= y < wall.shape[0] and 0 <= x < wall.shape[1] and not wall[y, x] and distance[y, x] < 0:
                    distance[y, x] = distance[i, j] + 1
                    found.append((y, x))
        frontier = found
    return distance


@given(lambda rng, n: (rng.random(10 * n) * n, rng.normal(size=10 * n), n))
def particles_in_cells(x, v, cells):
    for _ in range(3):
        density = np.zeros(cells)
        for p in range(len(x)):
            cell = int(x[p]) % cells
            for offset, weight in enumerate(WEIGHTS):
                density[(cell + offset - 1) % cells] += weight
        field = np.cumsum(density - density.mean())
        for p in range(len(x)):
            v[p] += 0.1 * field[int(x[p]) % cells]
            x[p] = (x[p] + 0.1 * v[p]) % cells
    return density


@given(lambda rng, n: (rng.choice(np.int8([-1, 1]), (n, n)), rng.random((2, n, n)), 0.4))
def ising(spins, chances, beta):
    n, flips = len(spins), 0
    for sweep in chances:
        for i, j in np.ndindex(spins.shape):
            around = spins[(i + 1) % n, j] + spins[i - 1, j] + spins[i, (j + 1) % n] + spins[i, j - 1]
            if sweep[i, j] < math.exp(-2 * beta * spins[i, j] * around):
                spins[i, j] *= -1
                flips += 1
    return flips


@given(lambda rng, n: (rng.random((n, n + 1)), 1e-2))
def relax(u, tolerance):
    new, sweeps = u.copy(), 0
    while True:
        worst = 0.0
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
                change = abs(new[i, j] - u[i, j])
                if change > worst:
                    worst = change
        u, new, sweeps = new, u, sweeps + 1
        if worst < tolerance:
            return u, sweeps


def slope(y):
    return np.array([10 * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])


@given(lambda rng, n: (slope, np.ones(3), 0.25 + n / 1000, 0.01))
def integrate(f, y, duration, dt):
    path = np.empty((int(duration / dt), len(y)))
    for k in range(len(path)):
        y = y + dt * f(y + dt / 2 * f(y))
        path[k] = y
    return path


@given(lambda rng, n: (rng.random((4 * n, 2)), 3))
def kmeans(points, k):
    centres, labels = points[:k].copy(), np.zeros(len(points), np.int64)
    for _ in range(3):
        for i in prange(len(points)):
            labels[i] = np.argmin(((centres - points[i]) ** 2).sum(axis=1))
        for c in range(k):
            centres[c] = points[labels == c].sum(axis=0) / max((labels == c).sum(), 1)
    return centres, labels


@given(lambda rng, n: (10 * n,))
def primes(limit):
    is_prime = np.ones(limit, np.bool_)
    is_prime[:2] = False
    for p in range(2, int(limit**0.5) + 1):
        if is_prime[p]:
            is_prime[p * p :: p] = False
    return [p for p in range(limit) if is_prime[p]]


@given(lambda rng, n: (rng.random((n, 3, 3)) + 2 * np.eye(3), rng.random((n, 3))))
def small_systems(matrices, sides):
    out, total = np.empty(len(sides)), np.zeros(3)
    for k in prange(len(sides)):
        x = np.linalg.solve(matrices[k], sides[k])
        out[k] = np.linalg.norm(x) * np.linalg.det(matrices[k]) + np.median(x)
        total += x
    return out, total


@given(lambda rng, n: (rng.random((n, 5)), 2))
def with_graph_operations(a, turns):
    total = 0.0
    for _ in range(turns):
        values = np.linalg.eigvalsh(a.T @ a)
        for i in range(len(a)):
            a[i, 0] += values[0] / (i + 1)
            total += a[i, 1]
    return total, values
