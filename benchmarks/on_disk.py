"""The column means and Gram matrix of a large HDF5 or Zarr file, and how much they raise the process's peak memory.

    python benchmarks/on_disk.py hdf5 zarr
    python benchmarks/on_disk.py hdf5 --compressed --chunks 4096 512 --limit 1GiB

Each file is written to a temporary folder in `--folder`, read by a process of its own, and removed.
Both `memory_limit` and `host_memory_limit` are `--limit`. The peak includes opening the device and building kernels.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import clarray as ca

COLUMNS = 512


def dataset(kind, path, options=None):
    """With `options`, a new one. Chunks are the library's own choice unless they are given."""
    shape = options and (int(options.gigabytes * 1e9) // (8 * COLUMNS), COLUMNS)
    chunks = options and options.chunks and tuple(options.chunks)
    if kind == "hdf5":
        import h5py

        if options is None:
            return h5py.File(path)["x"]
        compression = "lzf" if options.compressed else None
        return h5py.File(path, "w").create_dataset("x", shape, "f8", chunks=chunks or True, compression=compression)
    import zarr

    if options is None:
        return zarr.open_array(path, mode="r")
    compressors = "auto" if options.compressed else None
    return zarr.create_array(path, shape=shape, dtype="f8", chunks=chunks or "auto", compressors=compressors)


def write(kind, path, options):
    """Returns NumPy's column means, and the Gram matrix's first column."""
    target, rng = dataset(kind, path, options), np.random.default_rng(0)
    sums, column, step = np.zeros(COLUMNS), np.zeros(COLUMNS), target.chunks[0]
    for start in range(0, target.shape[0], step):
        target[start : start + step] = band = rng.random((min(step, target.shape[0] - start), COLUMNS))
        sums += band.sum(0)
        column += band[:, 0] @ band
    return sums / target.shape[0], column


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(kind, path, limit, expected):
    source = dataset(kind, path)
    before, start = peak_bytes(), time.perf_counter()
    with ca.config(memory_limit=limit, host_memory_limit=limit):
        x = ca.from_array(source)
        means = ca.asnumpy(x.mean(0))
        middle = time.perf_counter()
        gram = ca.asnumpy(x.T @ x)
    end = time.perf_counter()
    np.testing.assert_allclose([means, gram[:, 0]], expected, rtol=1e-11)
    return (
        f"{kind}, {x.nbytes / 1e9:.1f} GB in chunks of {source.chunks}: means {middle - start:.1f} s, "
        f"Gram matrix {end - middle:.1f} s, peak memory up by {(peak_bytes() - before) / 2**20:.0f} MiB"
    )


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("formats", nargs="+", choices=["hdf5", "zarr"])
    parser.add_argument("--gigabytes", type=float, default=2.0)
    parser.add_argument("--limit", default="128MiB")
    parser.add_argument("--chunks", type=int, nargs=2)
    parser.add_argument("--compressed", action="store_true")
    parser.add_argument("--folder", default=".")
    arguments = parser.parse_args()
    for name in arguments.formats:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            file = Path(folder, f"x.{name}")
            exact = in_new_process(write, name, file, arguments)
            print(in_new_process(measure, name, file, arguments.limit, exact), flush=True)
