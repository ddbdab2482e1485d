"""clarray arrays as the chunks of Dask arrays. Importing this module tells Dask about them."""

from importlib.util import find_spec as _find_spec

if not all(map(_find_spec, ("dask", "distributed"))):
    raise ImportError('clarray.distributed needs Dask: pip install "dask[array,distributed]"')

from clarray.distributed import _chunks
from clarray.distributed._chunks import from_dask, to_dask
from clarray.distributed._linalg import cholesky_solve, lstsq
from clarray.distributed._plugin import DevicePlugin

__all__ = ["DevicePlugin", "cholesky_solve", "from_dask", "lstsq", "to_dask"]

_chunks.register()
