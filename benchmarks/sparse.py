"""Time sparse products and conjugate gradients: on a GPU beside CuPy, and on a CPU beside SciPy.

    python benchmarks/sparse.py [--small]

The matrices are the 2-D Poisson matrix, and a graph whose degrees follow a power law. Results are checked.
"""

import argparse
import importlib
import importlib.util
import time

import numpy as np
import scipy.sparse

import clarray as ca


def poisson(side):
    along = np.where(np.arange(1, side * side) % side, -1.0, 0.0)
    diagonals, shape = [-1.0, along, 4.0, along, -1.0], (side * side,) * 2
    return scipy.sparse.diags_array(diagonals, offsets=[-side, -1, 0, 1, side], shape=shape).tocsr()


def power_law(nodes):
    """The node of rank r has about r^-0.9 of the edges at either end. Nodes are numbered at random."""
    rng = np.random.default_rng(0)
    names = rng.permutation(nodes).astype(np.int32)
    ends = names[((1 + rng.random((2, 10 * nodes)) * (nodes**0.1 - 1)) ** 10).astype(int) - 1]
    return scipy.sparse.csr_array((rng.random(10 * nodes), tuple(ends)), (nodes, nodes))


class Library:
    def __init__(self, name):
        self.name = name
        self.xp = importlib.import_module({"scipy": "numpy", "cupyx.scipy": "cupy", "clarray.scipy": "clarray"}[name])
        self.sparse, self.linalg = (importlib.import_module(f"{name}.sparse{part}") for part in ("", ".linalg"))
        self.to_host = getattr(self.xp, "asnumpy", np.asarray)

    def products(self, a, x, count):
        for _ in range(count):
            y = a @ x
            if self.xp is ca:
                ca.evaluate(y)
        return y

    def cg(self, a, b, count):
        return self.linalg.cg(a, b, None, maxiter=count, atol=0.0)[0]

    def timed(self, job, matrix, vector, count):
        """The result, and the best time for one step."""
        a, x, times = self.sparse.csr_matrix(scipy.sparse.csr_matrix(matrix)), self.xp.asarray(vector), []
        for _ in range(4):
            start = time.perf_counter()
            result = job(self, a, x, count)
            float(result[0])
            times.append(time.perf_counter() - start)
        return self.to_host(result), min(times) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--small", action="store_true", help="a sixteenth of the size")
    side = 500 if parser.parse_args().small else 2000
    device = ca.zeros(1).device
    has_cupy = device.kind == "gpu" and importlib.util.find_spec("cupy")
    ours, peer = Library("clarray.scipy"), Library("cupyx.scipy" if has_cupy else "scipy")
    grid, graph = poisson(side), power_law(side * side // 2)
    print(f"{device.name}, float64, beside {peer.name}")
    for title, job, matrix, count in (
        ("product, Poisson", Library.products, grid, 200 if has_cupy else 10),
        ("product, power law", Library.products, graph, 200 if has_cupy else 10),
        ("cg, Poisson", Library.cg, grid, 500 if has_cupy else 32),
    ):
        vector = np.random.default_rng(1).standard_normal(matrix.shape[1])
        (got, our_time), (expected, their_time) = (each.timed(job, matrix, vector, count) for each in (ours, peer))
        longest = np.diff(matrix.indptr).max()
        print(
            f"{title:19} {matrix.shape[0]:>9,} rows {matrix.nnz:>10,} entries {longest:>7,} in a row"
            f" {our_time * 1e6:9,.0f} µs a step, against {their_time * 1e6:9,.0f}: {their_time / our_time:.2f}x"
        )
        np.testing.assert_allclose(got, expected, atol=1e-8 * abs(expected).max())


if __name__ == "__main__":
    main()
