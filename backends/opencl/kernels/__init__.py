"""Kernel text, in `.cl` files beside this one."""

from functools import cache
from importlib import resources


@cache
def text(name: str) -> str:
    return resources.files(__name__).joinpath(f"{name}.cl").read_text(encoding="utf-8")
