"""The classes and evaluators of `numpy.polynomial`, made to know clarray's arrays."""

import importlib
from abc import ABCMeta
from collections.abc import Callable
from functools import cache, lru_cache, wraps
from typing import Any

from clarray._core.array import Array
from clarray._core.interop.host import to_host
from clarray._numpy.creation import asarray
from clarray._numpy.views import ndim
from clarray.backends.host import fallback

# Each class, with its module and the function that evaluates it.
FAMILIES = {
    "Chebyshev": ("chebyshev", "chebval"),
    "Hermite": ("hermite", "hermval"),
    "HermiteE": ("hermite_e", "hermeval"),
    "Laguerre": ("laguerre", "lagval"),
    "Legendre": ("legendre", "legval"),
    "Polynomial": ("polynomial", "polyval"),
}


@lru_cache(maxsize=64)
def evaluating(family: str, name: str, on_host: Callable[..., Any]) -> Callable[..., Any]:
    """A function such as `chebval`. NumPy's only adds and multiplies, so for one series it runs on any array."""
    evaluate = getattr(importlib.import_module(f"numpy.polynomial.{family}"), name)

    @wraps(on_host)
    def evaluated(x: Any, c: Any, tensor: bool = True) -> Any:
        is_one_series = ndim(c) <= 1 and isinstance(x, Array | list | tuple | float | int)
        return evaluate(asarray(x), to_host(c)) if is_one_series else on_host(x, c, tensor)

    return evaluated


@cache
def series_class(name: str) -> type:
    """NumPy's class, except that it is evaluated on the device, and announces a fit to data from there."""
    family, evaluator = FAMILIES[name]
    module = importlib.import_module(f"numpy.polynomial.{family}")
    base: Any = getattr(module, name)

    class MixesWithNumPys(ABCMeta):
        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, base) if cls is Series else super().__instancecheck__(instance)

    class Series(base, metaclass=MixesWithNumPys):  # type: ignore[misc]
        def __call__(self, arg: Any) -> Any:
            if not isinstance(arg, Array):
                return super().__call__(arg)
            offset, scale = self.mapparms()
            return getattr(module, evaluator)(offset + scale * arg, self.coef)  # which only adds and multiplies

        @classmethod
        def fit(cls, *args: Any, **kwargs: Any) -> Any:
            if any(isinstance(each, Array) for each in (*args, *kwargs.values())):
                fallback.announce(f"numpy.polynomial.{name}.fit")
            return super().fit(*to_host(args), **to_host(kwargs))

    Series.__name__ = Series.__qualname__ = name
    Series.__module__, Series.__doc__ = "clarray.polynomial", base.__doc__
    return Series
