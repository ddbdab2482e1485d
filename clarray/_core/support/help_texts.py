"""The end of each public function's help: a link to the page that describes its arguments in full."""

import inspect
from collections.abc import Container, Mapping
from typing import Any

_LEAD_IN = "Full reference: "
_NUMPY, _SCIPY = "https://numpy.org/doc/stable/reference", "https://docs.scipy.org/doc/scipy/reference"


def _page(module: str, name: str) -> str:
    if module == "scipy.linalg.blas":  # its pages are for one type each
        return f"{_SCIPY}/linalg.blas.html"
    if name == "default_rng":
        return f"{_NUMPY}/random/generator.html"
    folder = _SCIPY if module.startswith("scipy") else f"{_NUMPY}/random" if "random" in module else _NUMPY
    return f"{folder}/generated/{module}.{name}.html"


def link(members: Mapping[str, Any], module: str, among: Container[str] | None = None, note: str = "") -> None:
    """End the help of each public function with the `note` that all share, and the page of its namesake in `module`.

    `members` is a namespace. `among` limits the names. A function keeps the first link that it gets.
    """
    public = members.get("__all__", members)
    for key, member in members.items():
        if key[0] == "_" or key not in public or not callable(member) or isinstance(member, type):
            continue
        function = getattr(member, "__func__", member)
        text, is_ours = function.__doc__, getattr(function, "__module__", "").startswith("clarray")
        if text and is_ours and _LEAD_IN not in text and (among is None or function.__name__ in among):
            parts = (inspect.cleandoc(text), note, _LEAD_IN + _page(module, function.__name__))
            function.__doc__ = "\n\n".join(filter(None, parts))
